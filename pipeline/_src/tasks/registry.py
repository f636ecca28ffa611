"""Every task, with what a config must know of it before its code is imported."""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tfx_sequences.pipeline._src.tasks.base import Task
    from tfx_sequences.pipeline._src.tasks.options import TaskOptions


@dataclasses.dataclass(frozen=True)
class Entry:
    """One task.

    Attributes:
        code: its `Task`, as `file:Class` in this folder.
        metrics: what `thresholds` may name. A model must beat its baseline in the first.
    """

    code: str
    metrics: tuple[str, ...]


TaskType = Literal["binary", "multiclass", "forecast"]

TASKS: dict[TaskType, Entry] = {
    "binary": Entry("binary:Binary", ("average_precision", "recall", "precision")),
    "multiclass": Entry("multiclass:Multiclass", ("balanced_accuracy", "accuracy")),
    "forecast": Entry("forecast:Forecast", ("mae", "rmse")),
}


def load_task(options: "TaskOptions") -> "Task":
    """Imports a task's code, and TensorFlow with it."""
    task_class = pkgutil.resolve_name(f"{__package__}.{TASKS[options.type].code}")
    return task_class(options)
