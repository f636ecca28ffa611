"""How the rows lay in time, which the recipe keeps for prediction."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.operations.windowing.windows import Windows
from tfx_sequences._src.records.zones import SECOND
from tfx_sequences._src.sequences.opening import closed_minutes, minutes_with_rows
from tfx_sequences._src.sequences.order import TIME
from tfx_sequences._src.sequences.spacing import UsualStep


def note(
    windows: Windows, ends: Mapping[str, np.ndarray], step: UsualStep | None, tally: Tally
) -> None:
    """Notes one range. `ends` are those of its windows, by split."""
    clock = windows.plan.clock
    typical = windows.typical_steps(np.concatenate([np.zeros(0, np.int64), *ends.values()]))
    if len(typical := typical[~np.isnan(typical)]):
        unit = SECOND if clock.kind == "text" else 1
        tally.minima["typical_step",] = float(f"{typical.min() / unit:.4g}")
        tally.maxima["typical_step",] = float(f"{typical.max() / unit:.4g}")
    if step:
        tally.facts["usual_step",] = (step, clock)
    if step and clock.kind == "text":
        seen = minutes_with_rows(windows.table[TIME].numpy(), clock.zone)
        tally.facts["minutes_with_rows", np.packbits(seen).tobytes()] = True


def learnt(tally: Tally) -> dict[str, Any]:
    """Each key is there only if the rows tell it.

    `typical_steps` are the least and the greatest of `Windows.typical_steps`, in seconds for text
    times. `step` is the `UsualStep` of regular readings, and `closed` their `closed_minutes`.
    """
    found: dict[str, Any] = {}
    if ("typical_step",) in tally.minima:
        found["typical_steps"] = [tally.minima["typical_step",], tally.maxima["typical_step",]]
    if ("usual_step",) in tally.facts:
        step, clock = tally.facts["usual_step",]
        found["step"] = step._asdict()
        weeks = [np.frombuffer(bits, np.uint8) for bits in tally.facts_under("minutes_with_rows")]
        seen = np.unpackbits(np.bitwise_or.reduce(weeks)) if weeks else None
        if seen is not None and (closed := closed_minutes(seen, step, clock)):
            found["closed"] = closed
    return found
