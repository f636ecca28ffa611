"""The options of Oversampler and `data.rebalance`, and how they name classes."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from tfx_sequences._src.errors import OptionError, text
from tfx_sequences._src.options.base import (
    MAX_OUTPUT_BYTES,
    ComponentOptions,
    Count,
    Integer,
    Name,
    Names,
    Number,
    Options,
    Positive,
)

ResampleMethod = Literal["copy", "smote", "jitter"]

TRUE, FALSE = ("true", "yes", "y", "t", "on"), ("false", "no", "n", "f", "off")


def class_name(value: Any) -> str:
    """Returns the canonical name of a class given as text, an integer or a whole float."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    return text(value)


def spellings(name: str) -> set[str]:
    """Returns the classes that a name may mean. A column of yes and no is read as 1 and 0."""
    if whole := re.fullmatch(r"(-?\d+)\.0+", name):
        return {name, whole[1]}
    word = name.lower()
    return {name, "1"} if word in TRUE else {name, "0"} if word in FALSE else {name}


def _by_class_name(counts: Any) -> Any:
    """Keys a dict, or the result of pandas' `value_counts`, by canonical class names."""
    return {class_name(k): v for k, v in counts.items()} if hasattr(counts, "items") else counts


ClassCounts = Annotated[dict[str, Count] | None, BeforeValidator(_by_class_name)]


class BalanceOptions(Options):
    """The options that decide how many examples each class has after resampling."""

    ratio: Annotated[Number, Field(gt=0, le=1)] = 1.0
    undersample: bool = False
    counts: ClassCounts = None
    seed: Integer = 0

    @model_validator(mode="after")
    def _counts_or_ratio(self) -> "BalanceOptions":
        if self.counts == {}:
            raise OptionError("counts should name at least one class.")
        self._only_with(self.counts is None, "no counts", "ratio", "undersample")
        return self


class RebalanceOptions(BalanceOptions):
    """The options of `data.rebalance`."""

    class_counts: ClassCounts = None
    buffer_size: Positive = 10_000
    reshuffle_each_iteration: bool = False
    weights: bool = False

    @model_validator(mode="after")
    def _effective(self) -> "RebalanceOptions":
        if self.class_counts is not None and not any(self.class_counts.values()):
            raise OptionError("class_counts should have a count above 0.")
        self._only_with(self.class_counts, "class_counts", "buffer_size")
        return self


class ResampleOptions(BalanceOptions, ComponentOptions):
    SUBJECT = "Oversampler"

    repeats: Name | None = None
    label: Name | None = None
    method: ResampleMethod = "copy"
    features: Names | None = None
    neighbors: Positive = 5
    noise: Annotated[Number, Field(gt=0)] = 0.05
    weight_feature: Name | None = None
    splits: Names = ("train",)
    max_classes: Positive = 10_000
    max_copies: Positive = 1_000_000
    max_output_bytes: Positive = MAX_OUTPUT_BYTES

    @model_validator(mode="after")
    def _consistent(self) -> "ResampleOptions":
        if (self.repeats is None) == (self.label is None):
            raise OptionError("pass either label or repeats.")
        if not self.splits:
            raise OptionError("splits should name at least one split.")
        if self.weight_feature == (self.label or self.repeats):
            raise OptionError(f"weight_feature={self.weight_feature!r} needs a name of its own.")
        self._only_with(self.label, "label", "ratio", "undersample", "counts", "method")
        self._only_with(not self.undersample, "undersample=False", "method")
        self._only_with(self.method != "copy", 'method="smote" or "jitter"', "features")
        self._only_with(self.method == "smote", 'method="smote"', "neighbors")
        self._only_with(self.method == "jitter", 'method="jitter"', "noise")
        if self.features == ():
            raise OptionError("features should name at least one feature.")
        for name in {self.label, self.weight_feature} & set(self.features or ()):
            raise OptionError(f"features should not hold {name!r}, which must stay as it is.")
        return self
