"""How the rows lay in time, which the recipe keeps for prediction."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.sequences.order import TIME
from tfx_sequences._src.time.opening import Week, closed_minutes
from tfx_sequences._src.time.spacing import UsualStep, size_of
from tfx_sequences._src.time.zones import SECOND
from tfx_sequences._src.transforms.window.windows import Windows


def note(
    number: int,
    windows: Windows,
    ends: Mapping[str, np.ndarray],
    step: UsualStep | None,
    counters: Counters,
) -> None:
    """Notes the range of this number. `ends` are those of its windows, by split."""
    clock = windows.plan.clock
    typical = windows.typical_steps(np.concatenate([np.zeros(0, np.int64), *ends.values()]))
    if len(typical := typical[~np.isnan(typical)]):
        unit = SECOND if clock.kind == "text" else 1
        counters.minima["typical_step",] = float(f"{typical.min() / unit:.4g}")
        counters.maxima["typical_step",] = float(f"{typical.max() / unit:.4g}")
    if step:
        counters.facts["usual_step",] = step
    if step and clock.kind == "text":
        counters.facts["week", number] = Week.of(
            windows.table[TIME].numpy()[windows.first :], clock.zone
        )


def learnt(counters: Counters) -> dict[str, Any]:
    """Each key is there only if the rows tell it.

    `typical_steps` are the least and the greatest of `Windows.typical_steps`, in seconds for text
    times. `step` is that of regular readings, such as `"1h"`, and `closed` their `closed_minutes`.
    """
    found: dict[str, Any] = {}
    if ("typical_step",) in counters.minima:
        found["typical_steps"] = [
            counters.minima["typical_step",],
            counters.maxima["typical_step",],
        ]
    if ("usual_step",) in counters.facts:
        step = counters.facts["usual_step",]
        found["step"], weeks = step.option, list(counters.facts_under("week").values())
        if weeks and (closed := closed_minutes(weeks, size_of(step.option), also_rare=False)):
            found["closed"] = closed
    return found
