"""How an example differs from all that training had, and what is doubtful about an output."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.errors import listed
from tfx_sequences._src.options.window import CALENDAR, KNOWN, MASK
from tfx_sequences._src.recipe.roles import INPUT_ROLES
from tfx_sequences._src.recipe.seen import missing_in_each
from tfx_sequences._src.recipe.stored import Feature
from tfx_sequences._src.serving.predictions import OK
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.zones import DAY, SECOND

_UNITS = {"d": DAY // SECOND, "h": 3600, "m": 60}
_FINITE = (float(np.finfo(np.float32).min), float(np.finfo(np.float32).max))
OTHER_STEP = 1.5  # A step that is so many times longer or shorter is another one.


class Findings(NamedTuple):
    """For each example its status, and whether its output is too unsound to be shown."""

    status: np.ndarray
    withheld: np.ndarray


class InputCheck:
    """Compares a model's inputs with the `features` that it was trained on."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self._features = {name: f for name, f in features.items() if f.role in INPUT_ROLES}
        self._limits = {
            name: _limits(feature)
            for name, feature in self._features.items()
            if not name.removeprefix(KNOWN).startswith(CALENDAR)  # It goes round.
        }

    def __call__(self, inputs: Table) -> Findings:
        missing, infinite, far = {}, {}, {}
        for name, column in inputs.features.items():
            trained, (least, most) = self._features.get(name), self._limits.get(name, _FINITE)
            if trained and trained.is_dense and not column.width:
                missing[name] = column.lengths == 0
            if column.kind not in ("int", "float") or not len(values := column.numpy()):
                continue
            if least <= values.min() and values.max() <= most:  # No NaN either.
                continue
            infinite[name] = column.count_in_rows(np.isinf(values)) > 0
            is_far = np.isfinite(values) & ((values < least) | (values > most))
            far[name] = column.count_in_rows(is_far) > 0
            if trained:
                missing[name] = _too_many_missing(inputs, name, trained) | missing.get(name, False)
        status = naming("missing values", missing, inputs.rows)
        withheld = status != OK
        if (padded := far.pop(MASK, None)) is not None:
            far = {name: rows & ~padded for name, rows in far.items()}
            status = joined(status, where(padded, "too few rows: training had no padded window"))
        for what, found in (("infinite values", infinite), ("far outside the training range", far)):
            status = joined(status, naming(what, found, inputs.rows)) if found else status
        return Findings(status, withheld)


def _limits(feature: Feature) -> tuple[float, float]:
    """A value is far outside a range if it lies more than the range's width from it.

    So is a negative one, if the range begins at just 0, as that of a count does.
    """
    if feature.low is None or feature.high is None:
        return _FINITE
    margin = max(feature.high - feature.low, 1e-6 * abs(feature.high))
    least = max(feature.low - margin, _FINITE[0]) if feature.low else 0
    return least, min(feature.high + margin, _FINITE[1])


def _too_many_missing(inputs: Table, name: str, trained: Feature) -> np.ndarray:
    """Any, if training had none; else more than training had, and more than half."""
    count, most = missing_in_each(inputs, name), trained.most_missing
    if trained.optional or (most is None and trained.has_nan):
        return np.zeros(inputs.rows, bool)
    return count > (np.maximum(most, inputs[name].lengths // 2) if most else 0)


def naming(what: str, found: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    """For each row, `what` and the features in which it was found, or else ok."""
    status = np.full(rows, OK, object)
    if found := {name: marked for name, marked in found.items() if marked.any()}:
        names = np.array(list(found), object)
        sets, which = np.unique(np.stack(list(found.values()), 1), axis=0, return_inverse=True)
        texts = [f"{what}: {listed(names[some])}" if some.any() else OK for some in sets]
        status = np.array(texts, object)[which.ravel()]
    return status


def of_outputs(outputs: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    status = np.full(rows, OK, object)
    for test, name in ((np.isinf, "infinity"), (np.isnan, "NaN")):
        for values in outputs.values():
            if values.dtype.kind == "f":
                found = test(values).any(axis=tuple(range(1, values.ndim)))
                status[found] = f"the model gives {name}"
    return status


def of_steps(steps: np.ndarray, trained: Sequence[float | None], clock: Clock) -> np.ndarray:
    """A status for each window's typical step, given the least and the greatest in training."""
    status = np.full(len(steps), OK, object)
    steps = steps / SECOND if clock.kind == "text" else steps
    least, most = trained
    for limit, odd, lie, bound in (
        (least, steps * OTHER_STEP < (least or 0), "closer", "at least"),
        (most, steps > (most or np.inf) * OTHER_STEP, "further apart", "at most"),
    ):
        if limit and odd.any():
            sizes, which = np.unique(steps[odd], return_inverse=True)
            texts = [
                f"the rows lie {lie} than in training: {distance(size, clock)} apart, and there "
                f"{bound} {distance(limit, clock)}. Bring them to the step of training"
                for size in sizes
            ]
            status[odd] = np.array(texts, object)[which]
    return status


def where(marked: np.ndarray, status: str) -> np.ndarray:
    return np.array([OK, status], object)[marked.astype(np.int8)]


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Both statuses, where neither is ok."""
    if (is_ok := second == OK).all():
        return first
    return np.where(is_ok, first, np.where(first == OK, second, first + "; " + second))


def distance(size: float, clock: Clock) -> str:
    """Roughly, as in `1.5h`. `size` is in seconds, unless the times are numbers."""
    if clock.kind != "text":
        return f"{size:g}"
    for unit, seconds in _UNITS.items():
        if round(size, 3) >= seconds:
            return f"{round(size / seconds, 1):g}{unit}"
    return f"{size:.3g}s"
