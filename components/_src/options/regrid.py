"""Regridder's options."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, model_validator

from tfx_sequences._src.errors import OptionError, listed
from tfx_sequences._src.options.base import (
    MAX_OUTPUT_BYTES,
    ComponentOptions,
    Count,
    Name,
    Names,
    Number,
    Positive,
)
from tfx_sequences._src.options.times import Distance, Zone

Aggregate = Literal["mean", "sum", "min", "max", "first", "last", "count"]
RegridTies = Literal["keep", "dedupe"]
NEEDS_NUMBERS = ("mean", "sum", "min", "max")
# Among a step's fitted values: its sequences of events were filled up to the newest step.
FILLS_TO_NEWEST = "fills_to_newest"
UNFINISHED_STEP = "unfinished_step"  # The time at which that step begins, if much of it is to come.


def _check_aggregates(value: Any) -> Any:
    """Reports an unknown aggregate once. Pydantic would do so for each member of the union."""
    for name in value.values() if isinstance(value, Mapping) else [value]:
        if name not in get_args(Aggregate):
            raise ValueError(f"should be one of {listed(get_args(Aggregate))}, or a dict of those")
    return value


class RegridOptions(ComponentOptions):
    SUBJECT = "Regridder"

    order_by: Names
    step: Distance
    sequence_key: Names = ()
    timezone: Zone | None = None
    aggregate: Annotated[Aggregate | dict[Name, Aggregate], BeforeValidator(_check_aggregates)] = (
        "mean"
    )
    min_coverage: Annotated[Number, Field(ge=0, le=1)] = 0.9
    ties: RegridTies = "keep"
    max_fill: Count = 0
    count_feature: Name | None = None
    max_output_bytes: Positive = MAX_OUTPUT_BYTES

    @model_validator(mode="after")
    def _consistent(self) -> "RegridOptions":
        if not self.order_by:
            raise OptionError("order_by should name at least one feature.")
        named = [*self.sequence_key, self.time, *filter(None, [self.count_feature])]
        named += self.aggregate if isinstance(self.aggregate, dict) else []
        for name in named:
            if named.count(name) > 1:
                raise OptionError(
                    f"{name!r} can be only one of a key, the time, an aggregated feature and "
                    "count_feature."
                )
        if self.aggregate == {} and not self.count_feature:
            raise OptionError("aggregate should name a feature, unless there is a count_feature.")
        return self

    @property
    def time(self) -> str:
        return self.order_by[0]

    @property
    def adds_up(self) -> bool:
        """Whether any output is a sum or a count, which an incomplete step would understate."""
        used = self.aggregate.values() if isinstance(self.aggregate, dict) else [self.aggregate]
        return bool(self.count_feature) or "sum" in used or "count" in used

    def aggregates(self, kinds: Mapping[str, str | None]) -> dict[str, Aggregate]:
        """Returns the aggregate of each feature that is kept, given the features' types."""
        if isinstance(self.aggregate, dict):
            return {name: how for name, how in self.aggregate.items() if name in kinds}
        of_text = "last" if self.aggregate in NEEDS_NUMBERS else self.aggregate
        return {
            name: of_text if kind == "text" else self.aggregate
            for name, kind in sorted(kinds.items())
            if name not in (*self.sequence_key, self.time)
        }
