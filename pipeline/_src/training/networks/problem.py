"""What a network is built for."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras

from tfx_sequences import Recipe
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.options.window import CALENDAR, FUTURE, KNOWN, MASK
from tfx_sequences.pipeline._src.config.model import ModelOptions
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.forecast import ForecastHead
from tfx_sequences.pipeline._src.training.networks.encoding import Channels, FromLastValue
from tfx_sequences.pipeline._src.training.plan import Plan
from tfx_sequences.pipeline._src.training.spreads import CHANGES, Spreads

_PERIODS = {"hour": 24, "day_of_week": 7, "day_of_month": 31, "day_of_year": 366, "month": 12}


@dataclasses.dataclass(frozen=True)
class Problem:
    """`spreads` are those of the training windows, by input."""

    recipe: Recipe
    plan: Plan
    head: Head
    spreads: Mapping[str, Spreads]

    @property
    def options(self) -> ModelOptions:
        return self.plan.model

    def keras_inputs(self) -> dict[str, Any]:
        return self.recipe.keras_inputs()

    @property
    def forecast(self) -> ForecastHead | None:
        """The head, if it is a forecast's and the history holds its targets in their own units."""
        if not isinstance(self.head, ForecastHead) or self.options.preprocessing_fn:
            return None
        return self.head if len(self.own_channels) == len(self.head.channels) else None

    @property
    def own_channels(self) -> list[int]:
        """The places of the targets among the history's channels."""
        history = self.recipe.channels.get("history", [])
        targets = [name.removeprefix(FUTURE) for name in self.plan.roles.answers]
        return [at for target in targets for at, name in enumerate(history) if name == target]

    @property
    def _mask(self) -> int | None:
        history = self.recipe.channels.get("history", [])
        return history.index(MASK) if MASK in history else None

    def from_last_value(self, head: ForecastHead) -> FromLastValue:
        return FromLastValue(self.own_channels, head.mean, head.std, self._mask)

    def encoded(
        self,
        inputs: Mapping[str, Any],
        role: str,
        without: Sequence[int] = (),
        changes: bool = False,
    ) -> list[Any]:
        """An input as numbers near 0, in a list that is empty if no channel is left."""
        names = self.recipe.channels.get(role, [])
        kept = [at for at in range(len(names)) if at not in without]
        if not kept:
            return []
        layer = Channels(
            periods={at: self._period(names[at]) for at in kept},
            spreads=self.spreads[role],
            change_spreads=self.spreads[CHANGES] if changes else None,
            mask=self._mask if role == "history" else None,
        )
        return [layer(inputs[role])]

    @property
    def levels(self) -> list[int]:
        """The places of the centres and scales among the static channels."""
        features = self.plan.normalize.features if self.plan.normalize else ()
        added = {name + end for name in features for end in (CENTER, SCALE)}
        return [
            at for at, name in enumerate(self.recipe.channels.get("static", [])) if name in added
        ]

    def _period(self, name: str) -> int | None:
        """That of a part of the calendar, unless something may have changed its values."""
        normalized = self.plan.normalize.features if self.plan.normalize else ()
        name = name.removeprefix(KNOWN)
        if self.options.preprocessing_fn or name in normalized or not name.startswith(CALENDAR):
            return None
        return _PERIODS.get(name.removeprefix(CALENDAR))


def along_last_axis(layer: Callable[[Any], Any], values: Any) -> Any:
    """Applies a matrix product to `[batch, n, m]` values, as `[batch * n, m]`.

    On Intel processors, TensorFlow 2.16's oneDNN gets some products of rank 3 wrong, depending on
    the size of the batch. So no network may have one.
    """
    _, rows, width = values.shape
    result = layer(keras.ops.reshape(values, [-1, width]))
    return keras.ops.reshape(result, [-1, rows, result.shape[-1]])


def joined(parts: Sequence[Any]) -> Any:
    """Side by side, along the last axis."""
    return keras.layers.Concatenate()(list(parts)) if len(parts) > 1 else parts[0]
