"""Where the eval split begins."""

from typing import Any, NamedTuple

import numpy as np

from tfx_sequences._src.time.times import format_times
from tfx_sequences.pipeline._src.init.steps import Step
from tfx_sequences.pipeline._src.init.timeline import Timeline

_EVAL_SHARE = 0.2


class Split(NamedTuple):
    """SequenceWindower's options for it, and the reason, as a sentence."""

    eval_from: Any
    for_each_sequence: bool
    reason: str


def splits_to_try(timeline: Timeline, step: Step, is_clock: bool, is_whole: bool) -> list[Split]:
    """The better first."""
    times = timeline.times
    boundary = np.sort(times)[int(len(times) * (1 - _EVAL_SHARE))]
    usual_length = np.median(timeline.ends - timeline.starts + 1) * step.spread
    steps = max(1, int(usual_length * _EVAL_SHARE) - 1)
    distance = f"-{step.times(steps)}"
    if is_whole:
        at = format_times(np.array([boundary]))[0].as_py() if is_clock else _plain(boundary)
        shared = Split(at, False, "The newest fifth of the rows.")
    else:
        shared = Split(distance, False, "Counted back from the newest row of all.")
    if len(timeline.starts) == 1:
        return [shared]
    own = Split(distance, True, "About a fifth of a typical sequence.")
    straddle = (times[timeline.starts] < boundary) & (times[timeline.ends] >= boundary)
    end_together = np.ptp(times[timeline.ends]) <= step.longest
    return [shared, own] if end_together or straddle.mean() >= 0.9 else [own, shared]


def _plain(value: Any) -> Any:
    return float(str(np.float32(value))) if isinstance(value, np.floating) else int(value)
