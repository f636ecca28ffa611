"""Oversampler's options."""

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
    """The one spelling of a class, whether it came as text, an integer or a whole float."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        value = int(value)
    return text(value)


def spellings(name: str) -> set[str]:
    """The classes that a user may mean by a name. A column of yes and no is read as 1 and 0."""
    if whole := re.fullmatch(r"(-?\d+)\.0+", name):
        return {name, whole[1]}
    word = name.lower()
    return {name, "1"} if word in TRUE else {name, "0"} if word in FALSE else {name}


def _by_class_name(counts: Any) -> Any:
    """Of a dict, or of what pandas' `value_counts` gives."""
    return {class_name(k): v for k, v in counts.items()} if hasattr(counts, "items") else counts


class Balance(Options):
    """The class counts to aim for."""

    ratio: Annotated[Number, Field(gt=0, le=1)] = 1.0
    undersample: bool = False
    counts: Annotated[dict[str, Count] | None, BeforeValidator(_by_class_name)] = None
    seed: Integer = 0

    @model_validator(mode="after")
    def _one_aim(self) -> "Balance":
        if self.counts == {}:
            raise OptionError("counts should name at least one class.")
        self._only_with(self.counts is None, "no counts", "ratio", "undersample")
        return self


class StreamBalance(Balance):
    """What `data.rebalance` accepts."""

    class_counts: Annotated[dict[str, Count] | None, BeforeValidator(_by_class_name)] = None
    buffer_size: Positive = 10_000
    reshuffle_each_iteration: bool = False
    weights: bool = False

    @model_validator(mode="after")
    def _effective(self) -> "StreamBalance":
        if self.class_counts is not None and not any(self.class_counts.values()):
            raise OptionError("class_counts should have a count above 0.")
        self._only_with(self.class_counts, "class_counts", "buffer_size")
        return self


class ResampleOptions(Balance, ComponentOptions):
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
