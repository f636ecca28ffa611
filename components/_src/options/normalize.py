"""The options of BatchNormalizer, and of the ops and layers that share its formula."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, model_validator

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.base import (
    ComponentOptions,
    Name,
    Names,
    Number,
    Options,
    Positive,
    SplitName,
)
from tfx_sequences._src.options.window import FUTURE, KNOWN

CENTER, SCALE = "_center", "_scale"

Center = Literal["mean", "median", "min", "max", "first", "last"]
Scale = Literal["std", "range", "iqr", "mad", "mean_abs", "max_abs"]
CenterOp = Literal["subtract", "add"]
Scope = Literal["window", "batch"]


class FutureFeatures(NamedTuple):
    """Names the features that hold one feature's future values, and so share its statistics.

    Attributes:
        target: The target to be predicted. Its missing values are never filled in.
        known: The values that are known ahead, which are an input.
    """

    target: str | None = None
    known: str | None = None

    @classmethod
    def by_name(
        cls, features: Sequence[str], known_future: Sequence[str]
    ) -> dict[str, "FutureFeatures"]:
        """Derives each feature's future features from its name, for data without a recipe."""
        known = set(known_future)
        if others := known.difference(features):
            raise OptionError(f"known_future names {min(others)!r}, which is not among features.")
        return {
            name: cls(FUTURE + name, KNOWN + name if name in known else None) for name in features
        }

    @property
    def names(self) -> list[str]:
        return [name for name in self if name]


class Formula(Options):
    """The options that define `(x - center) / scale`, in every API."""

    center: Center | None = "mean"
    scale: Scale | None = "std"
    op: CenterOp = "subtract"
    scope: Scope = "window"
    min_scale: Annotated[Number, Field(ge=0)] = 0.0
    fill_missing: Number | None = None

    @model_validator(mode="after")
    def _effective(self) -> "Formula":
        self._only_with(self.center, "a center", "op")
        self._only_with(self.scale, "a scale", "min_scale")
        return self


class NormalizeOptions(Formula, ComponentOptions):
    SUBJECT = "BatchNormalizer"

    features: Names
    reference: Name | None = None
    known_future: Names = ()
    fit_split: SplitName = "train"
    batch_key: Names = ()
    max_batch_keys: Positive = 100_000

    @model_validator(mode="after")
    def _consistent(self) -> "NormalizeOptions":
        if not self.features:
            raise OptionError("features should name at least one feature.")
        FutureFeatures.by_name(self.features, self.known_future)
        self._only_with(self.scope == "batch", 'scope="batch"', "fit_split", "batch_key")
        for name, value in (("center", self.center), ("scale", self.scale)):
            if self.scope == "batch" and value in ("first", "last", "median", "iqr", "mad"):
                raise OptionError(
                    f'{name}={value!r} is not available with scope="batch", which has no order '
                    'and no quantiles. Choose another, or scope="window".'
                )
        return self

    @property
    def measured(self) -> tuple[str, ...]:
        """The features that statistics are taken from."""
        return (self.reference,) if self.reference else self.features
