"""What is doubtful about an answer that the model has given."""

from collections.abc import Mapping

import numpy as np

from tfx_sequences._src.errors import listed
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.zones import DAY, SECOND
from tfx_sequences._src.sequences.clock import Clock
from tfx_sequences._src.serving.predictions import OK

_UNITS = {"d": DAY // SECOND, "h": 3600, "m": 60}


def of_values(inputs: Table, outputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """A status for each example. An infinite input counts even if the output looks usual."""
    status = np.full(inputs.rows, OK, object)
    for test, name in ((np.isinf, "infinity"), (np.isnan, "NaN")):
        for values in outputs.values():
            if values.dtype.kind == "f":
                found = test(values).any(axis=tuple(range(1, values.ndim)))
                status[found] = f"the model gives {name}"
    for name, column in inputs.features.items():
        if column.kind == "float" and (infinite := np.isinf(column.numpy())).any():
            rows = np.repeat(np.arange(inputs.rows), column.lengths)[infinite]
            status[rows] = f"infinite values: {listed([name])}"
    return status


def of_steps(steps: np.ndarray, smallest: float | None, clock: Clock) -> np.ndarray:
    """A status for each window's mean step, given the smallest that training has reported."""
    status = np.full(len(steps), OK, object)
    if smallest is None:
        return status
    steps = steps / SECOND if clock.kind == "text" else steps
    close = steps < smallest / 2
    sizes, which = np.unique(steps[close], return_inverse=True)
    texts = [
        f"the rows lie closer than in training: {distance(size, clock)} apart, and there at least "
        f"{distance(smallest, clock)}. Bring them to the step of training"
        for size in sizes
    ]
    status[close] = np.array(texts, object)[which]
    return status


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Both statuses, where neither is ok."""
    return np.where(second == OK, first, np.where(first == OK, second, first + "; " + second))


def distance(size: float, clock: Clock) -> str:
    """Roughly, as in `1.5h`. `size` is in seconds, unless the times are numbers."""
    if clock.kind != "text":
        return f"{size:g}"
    for unit, seconds in _UNITS.items():
        if size >= seconds:
            return f"{round(size / seconds, 1):g}{unit}"
    return f"{size:.3g}s"
