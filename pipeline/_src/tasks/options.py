"""The `task` section of a config, and what it demands of the other sections."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.base import DISTINCT, Count, Name, Number, Options, Positive
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.options.window import FUTURE, WindowOptions
from tfx_sequences.pipeline._src.tasks.registry import TASKS, TaskType


def _one_or_many_numbers(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _rising(levels: tuple[float, ...]) -> tuple[float, ...]:
    if list(levels) != sorted(set(levels)):
        raise ValueError("should rise, as in [0.1, 0.9]")
    return levels


Level = Annotated[Number, Field(gt=0, lt=1)]
Levels = Annotated[
    tuple[Level, ...], BeforeValidator(_one_or_many_numbers), AfterValidator(_rising)
]


class Bounds(Options):
    min: Number | None = None
    max: Number | None = None


class TaskOptions(Options):
    """What the model is to predict: a forecast has a `target`, and any other task a `label`."""

    type: TaskType
    label: Name = "label"
    positive: Annotated[str, BeforeValidator(class_name)] = "1"
    target: Name | Annotated[tuple[Name, ...], DISTINCT] | None = None
    quantiles: Levels = ()
    season: Positive | None = None
    bounds: Bounds = Bounds()
    unit: Name | None = None
    must_beat_previous: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> "TaskOptions":
        if self.type == "forecast" and not self.target:
            raise OptionError("a forecast needs a target.")
        self._only_with(self.type == "forecast", "type: forecast", "target", "season")
        self._only_with(self.type != "forecast", "a classifier or a regression", "label")
        self._only_with(self.type == "binary", "type: binary", "positive")
        needs = "a forecast or a regression"
        self._only_with(not self.is_classifier, needs, "quantiles", "bounds", "unit")
        low, high = self.bounds.min, self.bounds.max
        if low is not None and high is not None and low >= high:
            raise OptionError(f"bounds.min={low:g} should lie below bounds.max={high:g}.")
        return self

    @property
    def is_classifier(self) -> bool:
        return self.type in ("binary", "multiclass")

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target or ()

    @property
    def answers(self) -> tuple[str, ...]:
        """The features that hold the truth."""
        return tuple(FUTURE + name for name in self.targets) or (self.label,)

    @property
    def answer(self) -> str:
        """The first of them."""
        return self.answers[0]

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of its metrics. A model must beat its baseline in the first."""
        several = ["relative_mae"] if len(self.targets) > 1 else []
        band = ["coverage"] if len(self.quantiles) > 1 else []
        return (*several, *TASKS[self.type].metrics, *band)

    def check_windows(self, windows: WindowOptions) -> None:
        """Refuses windows that lack what the task needs."""
        if not self.targets and not windows.label:
            kind = "classifier" if self.is_classifier else self.type
            raise OptionError(f"a {kind} needs windows.label, or a filter that adds a label.")
        for target in self.targets:
            if target not in windows.targets:
                raise OptionError(f"task.target {target!r} should be one of windows.targets.")
            if windows.features is not None and target not in windows.features:
                raise OptionError(
                    f"windows.features should hold {target!r}, which the baseline repeats."
                )

    def check_season(self, windows: WindowOptions) -> None:
        if self.season and (self.season > windows.length or windows.dilation > 1):
            raise OptionError(
                f"task.season={self.season} needs a windows.length of at least that, and no "
                "dilation, since the baseline repeats the history's last season."
            )

    def check_normalize(self, normalize: NormalizeOptions) -> None:
        if not self.target and self.label in normalize.features:
            raise OptionError(f"normalize.features should not hold the label, {self.label!r}.")


class TaskSettings(Options):
    """A task, with what judging it must know of the windows.

    Attributes:
        length, dilation, lead: as in `windows`.
        sequence_key: the features by which errors are sliced.
    """

    task: TaskOptions
    length: Positive = 1
    dilation: Positive = 1
    lead: Count = 0
    sequence_key: tuple[str, ...] = ()
