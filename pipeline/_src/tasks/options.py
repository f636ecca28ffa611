"""The `task` section of a config, and what it demands of the other sections."""

from typing import Annotated

from pydantic import BeforeValidator, model_validator

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.base import Name, Options
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.options.window import FUTURE, WindowOptions
from tfx_sequences.pipeline._src.tasks.registry import TASKS, TaskType


class TaskOptions(Options):
    """What the model is to predict: a forecast has a `target`, and any other task a `label`."""

    type: TaskType
    label: Name = "label"
    positive: Annotated[str, BeforeValidator(class_name)] = "1"
    target: Name | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "TaskOptions":
        if self.type == "forecast" and not self.target:
            raise OptionError("a forecast needs a target.")
        self._only_with(self.type == "forecast", "type: forecast", "target")
        self._only_with(self.type != "forecast", "a classifier", "label")
        self._only_with(self.type == "binary", "type: binary", "positive")
        return self

    @property
    def answer(self) -> str:
        """The feature that holds the truth."""
        return FUTURE + self.target if self.target else self.label

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of its metrics. A model must beat its baseline in the first."""
        return TASKS[self.type].metrics

    def check_windows(self, windows: WindowOptions) -> None:
        """Refuses windows that lack what the task needs."""
        if not self.target:
            if not windows.label:
                raise OptionError(
                    "a classifier needs windows.label, or a filter that adds a label."
                )
        elif self.target not in windows.targets:
            raise OptionError(f"task.target {self.target!r} should be one of windows.targets.")
        elif windows.features is not None and self.target not in windows.features:
            raise OptionError(
                f"windows.features should hold {self.target!r}, which the baseline repeats."
            )

    def check_normalize(self, normalize: NormalizeOptions) -> None:
        if not self.target and self.label in normalize.features:
            raise OptionError(f"normalize.features should not hold the label, {self.label!r}.")
