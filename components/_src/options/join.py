"""Joiner's options."""

from collections.abc import Iterable

from pydantic import model_validator

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.base import ComponentOptions, Name, Names
from tfx_sequences._src.options.times import Distance, Zone

MAX_JOINS = 6  # BulkPredictor and a run's report have an input for each.


class JoinOptions(ComponentOptions):
    SUBJECT = "Joiner"

    on: Names = ()
    order_by: Names = ()
    other_on: Names = ()
    other_order_by: Name | None = None
    max_age: Distance | None = None
    timezone: Zone | None = None
    features: Names | None = None
    count_feature: Name | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "JoinOptions":
        if not (self.on or self.order_by):
            raise OptionError("pass on, the keys to join by, or order_by, or both.")
        if both := set(self.on).intersection(self.order_by):
            raise OptionError(f"{min(both)!r} can be only one of a key and the time.")
        if self.other_on and len(self.other_on) != len(self.on):
            raise OptionError("other_on should name a column for each of on.")
        self._only_with(self.order_by, "order_by", "other_order_by", "max_age", "count_feature")
        self._only_with(self.max_age, "max_age", "timezone")
        if self.count_feature and self.features is not None:
            raise OptionError(
                "pass features or count_feature, not both. Each needs its own Joiner."
            )
        if self.features == ():
            raise OptionError("features should name at least one feature.")
        return self

    @property
    def places(self) -> tuple[str, ...]:
        """The keys and the time, as `examples` names them."""
        return *self.on, *self.order_by[:1]

    @property
    def other_places(self) -> tuple[str, ...]:
        """The same, as `other` names them."""
        time = (self.other_order_by,) if self.other_order_by else self.order_by[:1]
        return *(self.other_on or self.on), *time

    def features_added(self, of_other: Iterable[str]) -> list[str]:
        """Returns the features that the rows gain, given those that `other` has."""
        if self.count_feature:
            return [self.count_feature]
        others = {*self.other_places, *self.order_by[1:]}
        return list(self.features or sorted(set(of_other) - others))
