"""Every task, with what a config must know of it before its code is imported."""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from tfx_sequences.pipeline._src.tasks.base import Task
    from tfx_sequences.pipeline._src.tasks.options import TaskSettings


@dataclasses.dataclass(frozen=True)
class Entry:
    """One task.

    Attributes:
        code: its `Task`, as `file:Class` in this folder.
        metrics: those that it has with any options. A model must beat its baseline in the first.
    """

    code: str
    metrics: tuple[str, ...]


TaskType = Literal["binary", "multiclass", "forecast", "regression"]

TASKS: dict[TaskType, Entry] = {
    "binary": Entry("binary:Binary", ("average_precision", "recall", "precision")),
    "multiclass": Entry("multiclass:Multiclass", ("balanced_accuracy", "accuracy")),
    "forecast": Entry("forecast:Forecast", ("mae", "rmse", "mase")),
    "regression": Entry("regression:Regression", ("mae", "rmse")),
}


def load_task(settings: "TaskSettings") -> "Task":
    """Imports a task's code, and TensorFlow with it."""
    task_class = pkgutil.resolve_name(f"{__package__}.{TASKS[settings.task.type].code}")
    return task_class(settings)
