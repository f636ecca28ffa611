"""The `task` and `model` sections of a config, and what they require of the other sections."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from tfx_sequences._src.errors import OptionError, listed
from tfx_sequences._src.options.base import (
    DISTINCT,
    Bounds,
    Integer,
    Name,
    Names,
    Number,
    Options,
    Positive,
)
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.options.window import FUTURE, WindowOptions

AUTO = "auto"
CONFIDENCE = 0.99  # That a blessed model is better than its baseline, by default.


def _one_or_many_numbers(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _seasons(value: Any) -> Any:
    if value in (None, AUTO):
        return value
    rows = _one_or_many_numbers(value)
    if not all(type(count) is int and count > 0 for count in rows):
        raise ValueError(f"should be a number of rows, a list of them, {AUTO} or null")
    return tuple(dict.fromkeys(rows)) if rows is value else value


def _rising(levels: tuple[float, ...]) -> tuple[float, ...]:
    if list(levels) != sorted(set(levels)):
        raise ValueError("should rise, as in [0.1, 0.9]")
    return levels


TaskType = Literal["binary", "multiclass", "forecast", "regression"]
# The metrics that a task has with any options. A model must beat its baseline in the first.
_METRICS: dict[TaskType, tuple[str, ...]] = {
    "binary": ("average_precision", "recall", "precision"),
    "multiclass": ("balanced_accuracy", "accuracy"),
    "forecast": ("relative_mae", "mae", "rmse", "mase"),
    "regression": ("mae", "rmse"),
}

Level = Annotated[Number, Field(gt=0, lt=1)]
Levels = Annotated[
    tuple[Level, ...], BeforeValidator(_one_or_many_numbers), AfterValidator(_rising)
]


class TaskOptions(Options):
    """The `task` section. A forecast has a `target`, and any other task has a `label`."""

    type: TaskType
    label: Name = "label"
    positive: Annotated[str, BeforeValidator(class_name)] = "1"
    target: Name | Annotated[tuple[Name, ...], DISTINCT] | None = None
    quantiles: Levels = ()
    season: Annotated[Any, PlainValidator(_seasons)] = AUTO
    bounds: Bounds = Bounds()
    unit: Name | None = None
    confidence: Annotated[Number, Field(ge=0.5, lt=1)] = CONFIDENCE
    must_beat_previous: bool = False
    refit: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> "TaskOptions":
        if self.type == "forecast" and not self.target:
            raise OptionError("a forecast needs a target.")
        self._only_with(self.type == "forecast", "type: forecast", "target")
        self._only_with(self.type == "forecast" or not self.season, "type: forecast", "season")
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
    def given_seasons(self) -> tuple[int, ...]:
        """The seasons that the config names, in rows."""
        return () if self.season in (None, AUTO) else tuple(_one_or_many_numbers(self.season))

    @property
    def labels(self) -> tuple[str, ...]:
        """The features to predict: each target's future, or else the label."""
        return tuple(FUTURE + name for name in self.targets) or (self.label,)

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names of the task's metrics. A model must beat its baseline in the first."""
        band = ["coverage"] if len(self.quantiles) > 1 else []
        return (*_METRICS[self.type], *band)

    def check_windows(self, windows: WindowOptions) -> None:
        """Refuses windows that lack what the task needs."""
        if not self.targets and not windows.has_label:
            kind = "classifier" if self.is_classifier else self.type
            raise OptionError(f"a {kind} needs windows.label, or a filter that adds a label.")
        for target in self.targets:
            if target not in windows.targets:
                raise OptionError(f"task.target {target!r} should be one of windows.targets.")
            if windows.features is not None and target not in windows.features:
                raise OptionError(
                    f"windows.features should hold {target!r}, which the baseline repeats. "
                    f"It holds: {listed(windows.features)}."
                )


class ModelOptions(Options):
    """The `model` section: the network, its training, and any functions of the user's own."""

    type: Literal["auto", "dense", "linear", "conv"] = "dense"
    hidden_units: tuple[Positive, ...] = (64,)
    filters: Positive = 32
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.2
    loss: Literal["mae", "mse"] = "mae"
    steps: Positive = 2000
    batch_size: Positive = 128
    learning_rate: Annotated[Number, Field(gt=0)] = 0.003
    weight_decay: Annotated[Number, Field(ge=0)] = 0.0
    patience: Positive | None = None
    seed: Annotated[Integer, Field(ge=0, lt=2**31)] = 0
    mixed_precision: bool = False
    checkpoint_steps: Positive = 500
    ignore: Names = ()
    preprocessing_fn: Name | None = None
    run_fn: Name | None = None

    @model_validator(mode="after")
    def _effective(self) -> "ModelOptions":
        self._only_with(self.type == "conv", "type: conv", "filters", "dropout")
        self._only_with(self.type in ("dense", "conv"), "type: dense or conv", "hidden_units")
        return self

    @property
    def _is_built_in(self) -> bool:
        return not (self.preprocessing_fn or self.run_fn)
