"""How the rows lay in time in training, and the windows whose rows lie otherwise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.sequences.order import TIME
from tfx_sequences._src.serving import statuses
from tfx_sequences._src.serving.horizons import Schedule
from tfx_sequences._src.serving.predictions import OK
from tfx_sequences._src.time.opening import Closures
from tfx_sequences._src.time.spacing import size_of
from tfx_sequences._src.transforms.window.plan import WindowPlan
from tfx_sequences._src.transforms.window.windows import Windows

_CROSSES = "the history crosses a gap, and none did in training"
_CLOSED = "the history has rows on weekdays or at hours that training never had"


class Rhythm:
    """From what a SequenceWindower has `learnt`. `grid` is the step of a Regridder before it."""

    def __init__(self, learnt: Mapping[str, Any], options: WindowOptions, grid: Any) -> None:
        self._options, self._grid = options, grid
        self._typical = learnt.get("typical_steps", (None, None))
        self._step, closed = learnt.get("step"), learnt.get("closed")
        self.closures = Closures(closed, options.timezone) if closed else None

    def schedule(self, plan: WindowPlan) -> Schedule:
        given = self._grid or self._step
        steps = [plan.clock.distance("step", given)] if given and plan.shape.ahead else []
        size = int(size_of(self._step)) if self.closures else 0
        return Schedule([*steps, *filter(None, [plan.max_gap])], self.closures, size)

    def statuses(self, windows: Windows, ends: np.ndarray) -> np.ndarray:
        o, clock, times = self._options, windows.plan.clock, windows.table[TIME].numpy()
        status = statuses.of_steps(windows.typical_steps(ends), self._typical, clock)
        if self._step and o.max_gap is None:
            is_gap = np.diff(times, prepend=times[0]) >= size_of(self._step) * statuses.OTHER_STEP
            status[windows.cover(is_gap, ends) & (status == OK)] = _CROSSES
        if self.closures and {"hour", "day_of_week"} & set(o.calendar):
            is_closed = self.closures.hold(times)
            closed = windows.cover(is_closed, ends) | is_closed[ends - windows.shape.ahead]
            status = statuses.joined(status, statuses.where(closed, _CLOSED))
        return status
