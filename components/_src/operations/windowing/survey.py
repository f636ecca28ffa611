"""What must be known of the whole data set before any window is made."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import DataError, check_limit
from tfx_sequences._src.operations.windowing.order import KEY, TIME, Clock
from tfx_sequences._src.ops.window import WindowShape
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.hashing import uniform
from tfx_sequences._src.records.layout import Layout

DRAWN_SEQUENCES = 20
_SAMPLES_PER_RANGE = 64


class Sample(NamedTuple):
    """A few rows of a block, each standing for `weight` bytes, and the block's extremes."""

    keys: np.ndarray
    times: np.ndarray
    weight: np.ndarray
    least_keys: np.ndarray
    oldest: Any
    newest: Any

    @classmethod
    def of(cls, table: Table, range_bytes: int) -> "Sample":
        keys, times = table[KEY].numpy(), table[TIME].numpy()
        row_bytes = table.nbytes / table.rows
        chance = min(1.0, _SAMPLES_PER_RANGE * row_bytes / range_bytes)
        chosen = uniform(keys, times.view(np.int64)) < chance
        return cls(
            keys[chosen],
            times[chosen],
            np.full(chosen.sum(), row_bytes / chance),
            np.sort(table[KEY].values.unique().to_numpy())[:DRAWN_SEQUENCES].copy(),
            times.min().item(),
            times.max().item(),
        )


class Cuts(NamedTuple):
    """The key and time at which each range but the first begins."""

    keys: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, samples: list[Sample], range_bytes: int) -> "Cuts":
        keys, times, weight = (np.concatenate([s[part] for s in samples]) for part in range(3))
        order = np.lexsort((times, keys))
        starts = order[np.flatnonzero(np.diff(np.cumsum(weight[order]) // range_bytes)) + 1]
        return cls(keys[starts], times[starts])

    def range_of(self, table: Table) -> np.ndarray:
        keys, times = table[KEY].numpy(), table[TIME].numpy()
        index = np.searchsorted(self.keys, keys)
        cut = np.flatnonzero(index < np.searchsorted(self.keys, keys, side="right"))
        for key in np.unique(keys[cut]):
            rows = cut[keys[cut] == key]
            index[rows] += np.searchsorted(self.times[self.keys == key], times[rows], side="right")
        return index


@dataclasses.dataclass(frozen=True)
class Survey:
    """The options, as they apply to this data.

    Attributes:
        splits: the input's splits, which the `SPLIT` column indexes.
        drawn: the key hashes of the sequences that the report draws.
    """

    options: WindowOptions
    layout: Layout
    splits: list[str]
    clock: Clock
    cuts: Cuts
    drawn: np.ndarray

    @classmethod
    def of(
        cls, options: WindowOptions, tally: Tally, samples: list[Sample], range_bytes: int
    ) -> "Survey":
        name = options.order_by[0]
        oldest, newest = min(s.oldest for s in samples), max(s.newest for s in samples)
        survey = cls(
            options,
            tally.input_layout,
            list(tally.counts_under("rows_in")),
            Clock(name, tally.input_layout[name].kind, oldest, newest),
            Cuts.of(samples, range_bytes),
            np.unique(np.concatenate([s.least_keys for s in samples]))[:DRAWN_SEQUENCES],
        )
        survey._check()
        return survey

    def without_cuts(self) -> "Survey":
        """A copy that is small enough to travel with every piece of a block."""
        return dataclasses.replace(self, cuts=Cuts(self.cuts.keys[:0], self.cuts.times[:0]))

    @functools.cached_property
    def shape(self) -> WindowShape:
        return shape_of(self.options)

    @functools.cached_property
    def features(self) -> tuple[str, ...]:
        return self.options.features_among(self.layout.features)

    @property
    def answers(self) -> list[str]:
        return [*self.options.targets, *([self.options.label] if self.options.label else [])]

    @property
    def statics(self) -> list[str]:
        """The static features that have a width, and so can be filled in like the history."""
        return [name for name in self.options.statics if self.layout[name].width]

    @functools.cached_property
    def max_gap(self) -> Any:
        given = self.options.max_gap
        return None if given is None else self.clock.distance("max_gap", given)

    @functools.cached_property
    def boundaries(self) -> dict[str, Any]:
        """Where each new split begins, in order of time."""
        moments = {k: self.clock.moment(v) for k, v in (self.options.split_at or {}).items()}
        return dict(sorted(moments.items(), key=lambda item: item[1]))

    @property
    def window_values(self) -> int:
        o, layout = self.options, self.layout
        history = sum(layout[name].width or 0 for name in self.features)
        future = sum(layout[name].width or 0 for name in o.targets)
        return o.length * history + o.horizon * future

    def as_float(self, name: str, keeps_missing: bool) -> bool:
        """Whether an integer feature needs NaN, and is therefore written as float."""
        feature = self.layout[name]
        if not (feature.kind == "int" and keeps_missing and self.layout.may_be_missing(name)):
            return False
        if feature.inexact is not None:
            raise DataError(
                f"integer feature {name!r} has missing values, so it would be written as float, "
                f'which would change {feature.inexact}. Pass missing="drop" (for a target, '
                'missing_targets="drop"), or leave the feature out.'
            )
        return True

    def _check(self) -> None:
        o = self.options
        self.layout.require([*self.features, *o.static_features, *self.answers])
        o.check_names(self.features)
        for name in (*self.features, *self.answers):
            if self.layout[name].width is None:
                fewest, most = self.layout[name].widths
                raise DataError(
                    f"feature {name!r} has {fewest} values in some rows and {most} in others, "
                    "so it cannot be windowed. Leave it out of features, or make it static."
                )
        if o.label and o.label_reduce != "last" and self.layout[o.label].kind == "text":
            raise DataError(f'label {o.label!r} is text, which only label_reduce="last" can take.')
        values = max(self.window_values, o.length, o.horizon)
        check_limit("values in a window", values, "max_window_values", o.max_window_values)
        # Worked out now, so that a mistake in them shows before the shuffle.
        _ = self.max_gap, self.boundaries


def shape_of(o: WindowOptions) -> WindowShape:
    return WindowShape(o.length, o.shift, o.dilation, o.lead, o.horizon, o.align, o.short == "pad")
