"""The rules of resampling: how large each class becomes, and which examples are copied."""

import math
from collections.abc import Mapping
from fractions import Fraction

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.options.resample import BalanceOptions, spellings


def class_targets(before: Mapping[str, int], balance: BalanceOptions) -> dict[str, int]:
    """Returns each class's count after resampling."""
    if balance.counts is not None:
        return {**before, **{_find_class(name, before): n for name, n in balance.counts.items()}}
    ratio = Fraction(str(balance.ratio))  # As typed: in binary, 0.285 x 100 falls short of a half.
    if balance.undersample:
        most = _round_half_up(min(before.values(), default=0) / ratio)
        return {name: min(count, most) for name, count in before.items()}
    least = _round_half_up(max(before.values(), default=0) * ratio)
    return {name: max(count, least) for name, count in before.items()}


def _find_class(name: str, classes: Mapping[str, int]) -> str:
    for spelling in (name, *spellings(name)):
        if spelling in classes:
            return spelling
    raise DataError("counts: " + unknown("class", name, classes))


def class_weights(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Returns, for each class, the weight that undoes its resampling."""
    return before / np.maximum(after, 1)


def prior_correction(
    counts: Mapping[str, Mapping[str, int]], column_of: Mapping[str, int], columns: int
) -> list[float]:
    """Returns what to add to each column of logits to undo a resampling.

    Args:
        counts: Each class's number of examples `before` and `after` resampling.
        column_of: Each class's column. Classes may share one.
        columns: The number of columns.
    """
    before, after = [0] * columns, [0] * columns
    for name in counts.keys() & column_of.keys():
        before[column_of[name]] += counts[name]["before"]
        after[column_of[name]] += counts[name]["after"]
    return [math.log(b / a) if a else 0.0 for b, a in zip(before, after, strict=True)]


def _round_half_up(value: Fraction) -> int:
    return math.floor(value + Fraction(1, 2))


def copies_by_rank(rank: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
    """Counts the copies of each `rank`, in a class that goes from `before` to `after` examples.

    The remainder goes to evenly spaced ranks. The total is thus exact, copies differ by at most
    one, and a group of identical examples, whose ranks are adjacent, gets its fair share.
    """
    remainder = after % before
    reached = rank * remainder + before // 2
    return after // before + (reached + remainder) // before - reached // before


def copies_by_chance(repeats: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
    """Returns `floor(repeats)`, plus one where a uniform draw falls below the fractional part."""
    whole = tf.floor(repeats)
    return tf.cast(whole, tf.int64) + tf.cast(draws < repeats - whole, tf.int64)
