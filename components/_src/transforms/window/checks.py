"""Refuses rows that would silently give wrong windows."""

import json
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.errors import DataError, text
from tfx_sequences._src.sequences.runs import Break
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.spacing import StepCounts, UsualStep, format_duration
from tfx_sequences._src.time.zones import DAY
from tfx_sequences._src.transforms.window.plan import WindowPlan

_TWO_ROUNDINGS = 2 * float(np.finfo(np.float32).eps)  # As a share of a value, at most.
_VISIBLE_ROUNDING = 1e-3  # A finer one is noise in the last bit, unless its steps add up.
_STEPS_THAT_ADD_UP = 4
_NUMERAL = r"^[-+]?[\d.,]*\d([eE][-+]?\d+)?$"
_NUMERALS_TO_A_WORD = 4


def check_gaps(steps: StepCounts, usual: UsualStep | None, plan: WindowPlan) -> None:
    """Refuses holes in regular readings, which windows would cross without `max_gap`."""
    clock = plan.clock
    if plan.options.max_gap is not None or plan.shape.span == 1:
        return
    if usual and steps.largest > usual.longest:
        raise DataError(
            f"most rows are {usual.option} apart, but some up to {_shown(steps.largest, clock)}, "
            f"so windows would cross gaps. Pass max_gap={json.dumps(_advised(steps, usual, clock))}"
            ' to end a run at each longer step, or max_gap="none" to cross them.'
        )


def _advised(steps: StepCounts, usual: UsualStep, clock: Clock) -> object:
    """Suggests a `max_gap`: the usual step, or more for weekends, jitter or clock changes."""
    if usual.option == "1d" and steps.counts[3 * DAY] > steps.total / 8:
        return "3bd"  # It bridges two holidays beside a weekend too.
    jitter = usual.longest + usual.longest // 2
    if usual.shortest == usual.longest and any(usual.longest < s < jitter for s in steps.counts):
        return _shown(jitter, clock)
    sizes = [size for size in steps.counts if usual.shortest <= size <= usual.longest]
    if clock.kind == "text" and not clock.zone and len({size % DAY for size in sizes}) > 1:
        return _shown(max(sizes), clock)
    return usual.option


def _shown(size: float, clock: Clock) -> object:
    return format_duration(int(size)) if clock.kind == "text" else clock.show_step(size)


def check_ties(steps: StepCounts, plan: WindowPlan) -> None:
    """Refuses to settle ties among float times that float32's rounding has probably caused."""
    clock, ties = plan.clock, plan.options.ties
    if clock.kind != "float" or ties == "error" or not steps.total:
        return
    if steps.smallest <= clock.resolution < 1:
        raise DataError(
            f'ties="{ties}" would mix up rows whose times differed: {clock.too_coarse()}'
        )


def check_rounding(table: Table, breaks: np.ndarray, plan: WindowPlan) -> None:
    """Refuses a sequence whose labels mostly change by no more than float32 rounds them."""
    for name in plan.labels:
        if plan.schema[name].kind != "float" or plan.schema[name].width != 1:
            continue
        values = table[name].filled(1, "float").numpy()
        with np.errstate(invalid="ignore", over="ignore"):
            changes = np.where(breaks[1:] < Break.SPLIT, np.diff(values), 0)
            moves = np.abs(changes) > 0
            small = np.flatnonzero(moves & (np.abs(changes) <= _TWO_ROUNDINGS * np.abs(values[1:])))
        if len(small) < 2:
            continue
        sequence = np.cumsum(breaks[1:] >= Break.SPLIT)
        owner, rounding = sequence[small], np.spacing(np.abs(values[small + 1]))
        count = np.bincount(owner)[owner]
        mostly = (count > 1) & (2 * count > np.bincount(sequence[moves])[owner])
        adds_up = np.abs(np.bincount(owner, changes[small] / rounding)) >= _STEPS_THAT_ADD_UP
        if (wrong := mostly & (adds_up[owner] | (rounding >= _VISIBLE_ROUNDING))).any():
            row = small[wrong.argmax()] + 1
            raise DataError(
                f"in {plan.sequences.ordering.sequence_name(table, row)}, {name!r} is near "
                f"{values[row]:.8g}, where float32 has rounded it to multiples of "
                f"{rounding[wrong.argmax()]:.2g}. That is as large as its changes, so they are "
                "lost. In the table, subtract its first value from it, or store its changes."
            )


def count_numerals(table: Table, names: Iterable[str]) -> Counters:
    """Counts how many values of these text features spell a number, and how many do not."""
    counters = Counters()
    for name in (name for name in names if table[name].kind == "text"):
        values, counts = table[name].values.value_counts().flatten()
        is_numeral = pc.match_substring_regex(values, _NUMERAL).to_numpy(zero_copy_only=False)
        counters.add("numerals", name, count=counts.to_numpy()[is_numeral].sum())
        counters.add("words", name, count=counts.to_numpy()[~is_numeral].sum())
        if not is_numeral.all():
            counters.minima["word", name] = pc.min(values.filter(pa.array(~is_numeral))).as_py()
    return counters


def check_numerals(counters: Counters) -> None:
    """Refuses a feature that a few stray cells have made text, since a model would lose it."""
    for name, words in counters.counts_under("words").items():
        if counters.counts["numerals", name] >= _NUMERALS_TO_A_WORD * words:
            word = json.dumps(text(counters.minima["word", name]), ensure_ascii=False)
            raise DataError(
                f"feature {name!r} is mostly numbers, but was read as text because of cells such "
                f"as {word}. If those stand for no value, read the table with "
                f'also_missing=[{word}]. If it is text, pass column_types={{{name!r}: "text"}}.'
            )
