"""The statuses of predictions: how an example differs from training's, or is faulty."""

import collections
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.columnar.schema import single_values
from tfx_sequences._src.columnar.vocabulary import Vocabulary
from tfx_sequences._src.errors import DataError, listed, quoted, text
from tfx_sequences._src.options.window import CALENDAR, KNOWN, MASK
from tfx_sequences._src.recipe.stored import INPUT_ROLES, Feature
from tfx_sequences._src.recipe.training_statistics import (
    constant_in_each,
    count_in_each,
    missing_in_each,
)
from tfx_sequences._src.sequences.runs import has_any
from tfx_sequences._src.serving.reading import UNREADABLE
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.times import ISO_8601
from tfx_sequences._src.time.zones import DAY, SECOND

OK = "ok"

_UNITS = {"d": DAY // SECOND, "h": 3600, "m": 60}
_FINITE = (float(np.finfo(np.float32).min), float(np.finfo(np.float32).max))
OTHER_STEP = 1.5  # A step that is so many times longer or shorter is another one.

# The words that each kind of finding begins with. A report counts by them, since the rest varies.
_FINDING = re.compile(
    "(?:^|; )(too few rows|missing values, filled from before the history|missing values"
    "|far outside the training range|constant, as never in training|infinite values"
    "|a category that training never had|the rows lie closer|the rows lie further apart"
    "|the history crosses a gap|the history has rows on weekdays or at hours|two rows at"
    "|unreadable value|a row has no value for|known_future values are missing"
    "|the rows have no regular step|older than max_age|a row lies in the future"
    "|the filter drops|the model gives)"
)


def count_findings(status: np.ndarray) -> collections.Counter[str]:
    """Counts the statuses that are ok, and those that have each kind of finding."""
    counts: collections.Counter[str] = collections.Counter()
    for whole, count in collections.Counter(status).items():
        counts.update(dict.fromkeys(_FINDING.findall(whole) or [whole], count))
    return counts


def all_ok(rows: int) -> np.ndarray:
    return np.full(rows, OK, object)


def of_inputs(
    inputs: Table, features: Mapping[str, Feature], vocabularies: Mapping[str, Vocabulary]
) -> tuple[np.ndarray, np.ndarray]:
    """Compares a model's inputs with the `features` that it was trained on.

    Args:
        vocabularies: Those of the categorical features.

    Returns:
        Each example's status, and whether it lacks so much that its output must be withheld.
    """
    features = {name: f for name, f in features.items() if f.role in INPUT_ROLES}
    missing, infinite, far, constant, unseen = {}, {}, {}, {}, {}
    for name, column in inputs.features.items():
        trained = features.get(name)
        if trained and trained.is_dense and not column.width:
            missing[name] = column.lengths == 0
        if trained and name in vocabularies and column.width:
            missing[name] = _too_many_missing(inputs, name, trained)
            if not vocabularies[name].is_cut:  # Otherwise the model has learnt what unseen means.
                is_unseen = vocabularies[name].are_unseen(column)
                unseen[name] = count_in_each(inputs, name, is_unseen) > 0
            continue
        if column.kind not in ("int", "float") or not len(values := column.numpy()):
            continue
        is_cyclic = name.removeprefix(KNOWN).startswith(CALENDAR)
        always_varied = trained and trained.role == "history" and trained.has_constant is False
        if always_varied and column.width and not is_cyclic and name != MASK:
            constant[name] = constant_in_each(column)
        least, most = _limits(trained) if trained and not is_cyclic else _FINITE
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
    for what, found in (
        ("infinite values", infinite),
        ("far outside the training range", far),
        ("constant, as never in training", constant),
        ("a category that training never had", unseen),
    ):
        status = joined(status, naming(what, found, inputs.rows)) if found else status
    return status, withheld


def _limits(feature: Feature) -> tuple[float, float]:
    """Returns the bounds beyond which a value is far outside the training range.

    They lie one width of the range away from it. A range that begins at exactly 0, as a count's
    does, admits no negative value.
    """
    if feature.low is None or feature.high is None:
        return _FINITE
    margin = max(feature.high - feature.low, 1e-6 * abs(feature.high))
    least = max(feature.low - margin, _FINITE[0]) if feature.low else 0
    return least, min(feature.high + margin, _FINITE[1])


def _too_many_missing(inputs: Table, name: str, trained: Feature) -> np.ndarray:
    """Marks examples with any NaN if training had none, or else more than it had and half."""
    count, most = missing_in_each(inputs, name), trained.most_missing
    if trained.optional or (most is None and trained.has_nan):
        return np.zeros(inputs.rows, bool)
    return count > (np.maximum(most, inputs[name].lengths // 2) if most else 0)


def naming(what: str, found: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    """Returns a status for each row: `what` and the features that it was found in, or ok."""
    if not (found := {name: marked for name, marked in found.items() if marked.any()}):
        return all_ok(rows)
    names, marks = np.array(list(found), object), np.stack(list(found.values()), axis=1)
    return worded(marks.any(axis=1), marks, lambda some: f"{what}: {listed(names[some])}")


def worded(marked: np.ndarray, values: np.ndarray, word: Callable[[Any], str]) -> np.ndarray:
    """Returns `word(value)` for the marked rows, and ok for others. Each value is worded once."""
    status = all_ok(len(marked))
    if marked.any():
        axis = 0 if values.ndim > 1 else None  # Naming an axis makes NumPy slower.
        distinct, which = np.unique(values[marked], axis=axis, return_inverse=True)
        status[marked] = np.array([word(value) for value in distinct], object)[which.ravel()]
    return status


def of_outputs(outputs: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
    status = all_ok(rows)
    for test, name in ((np.isinf, "infinity"), (np.isnan, "NaN")):
        for values in outputs.values():
            if values.dtype.kind == "f":
                found = test(values).any(axis=tuple(range(1, values.ndim)))
                status[found] = f"the model gives {name}"
    return status


def of_steps(steps: np.ndarray, trained: Sequence[float | None], clock: Clock) -> np.ndarray:
    """Returns a status for each window's typical step, given the range of those in training."""
    steps = steps / SECOND if clock.kind == "text" else steps
    least, most = trained[0] or 0, trained[1] or np.inf

    def word(size: float) -> str:
        lie, bound = ("closer", "at least") if size < least else ("further apart", "at most")
        limit = distance(least if size < least else most, clock)
        return (
            f"the rows lie {lie} than in training: {distance(size, clock)} apart, and there "
            f"{bound} {limit}. Bring them to the step of training"
        )

    return worded((steps * OTHER_STEP < least) | (steps > most * OTHER_STEP), steps, word)


def where(marked: np.ndarray, status: str) -> np.ndarray:
    return np.array([OK, status], object)[marked.astype(np.int8)]


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Joins two statuses for each row, leaving out any that is ok."""
    is_ok = first == OK
    status, both = np.where(is_ok, second, first), ~is_ok & (second != OK)
    status[both] += "; " + second[both]
    return status


def distance(size: float, clock: Clock) -> str:
    """Formats a length of time, as in `1.5h`. `size` is in seconds, unless times are numbers."""
    if clock.kind != "text":
        return f"{size:g}"
    for unit, seconds in _UNITS.items():
        if round(size, 3) >= seconds:
            return f"{round(size / seconds, 1):g}{unit}"
    return f"{size:.3g}s"


def unreadable(table: Table) -> np.ndarray:
    """Returns a status for each row, which names any cell that did not fit its column's type."""
    status = all_ok(table.rows)
    column = table[UNREADABLE]
    status[column.lengths > 0] = [f"unreadable value: {text(cell)}" for cell in column.numpy()]
    return status


def check_readable(table: Table) -> None:
    """Raises an error for a cell that did not fit its type, where no status could name it."""
    if UNREADABLE in table.columns:
        raise DataError(f"{max(unreadable(table), key=len)}. Mend it, or leave the row out.")


class Faults:
    """One fault of each sequence's rows. It becomes a status, and spoils no other sequence.

    Args:
        keys: The features that identify a sequence.
        given: The rows as they were read. Their unreadable cells are the first faults.
    """

    def __init__(self, keys: Sequence[str], given: Table) -> None:
        self._keys = keys
        self._by_hash: dict[int, str] = {}
        if UNREADABLE in given.columns:
            self.note(given, unreadable(given))

    def __bool__(self) -> bool:
        return bool(self._by_hash)

    def without_placeless(self, table: Table, names: Sequence[str], time: str | None) -> Table:
        """Records and removes the rows that lack one of these keys and order values.

        A row without any other value is no fault, since spreadsheets often end in such lines.

        Args:
            time: The one of `names` that holds times as text which nothing has parsed yet, if any.
        """
        status = None
        for name in (name for name in names if name in table.columns):
            column, lacking = single_values(name, table[name])
            wrong = lacking
            if name == time and column.kind == "text":
                is_time = pc.match_substring_regex(column.values, ISO_8601)
                wrong = ~is_time.to_numpy(zero_copy_only=False)
            if wrong.any():
                status = all_ok(table.rows) if status is None else status
                cells = column.numpy()[wrong]
                status[wrong] = [f"unreadable value: {quoted(c)} in {name!r}" for c in cells]
                status[lacking] = f"a row has no value for {name!r}"
        if status is None:
            return table
        others = table.features.keys() - set(names)
        is_blank = ~has_any(table, others) & bool(others)
        self.note(table, np.where(is_blank, OK, status))
        return table.take(np.flatnonzero(status == OK))

    def of(self, keys: Table) -> np.ndarray:
        """Returns a status for each row of keys."""
        return np.array([self._by_hash.get(each, OK) for each in hash_rows(keys).tolist()], object)

    def check_shown(self, keys: Table) -> None:
        """Raises an error for a fault that no line shows, as when a filter changes the keys."""
        shown = set(hash_rows(keys).tolist())
        for key, status in self._by_hash.items():
            if key not in shown:
                raise DataError(f"{status}. Mend it, or leave the row out.")

    def note(self, table: Table, status: np.ndarray) -> None:
        """Records the status of each row for its sequence, unless that has a fault already."""
        rows = np.flatnonzero(status != OK)
        hashes = hash_rows(table.select(self._keys).take(rows))
        # They are sorted, so that the order of the rows does not choose among several faults.
        for key, fault in sorted(zip(hashes.tolist(), status[rows], strict=True)):
            self._by_hash.setdefault(key, fault)
