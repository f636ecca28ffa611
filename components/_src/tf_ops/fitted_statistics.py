"""Checks statistics that were fitted on a whole split, and looks them up by key or channel."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError, OptionError, listed, unknown
from tfx_sequences._src.formats import versions
from tfx_sequences._src.options.base import as_names

FILE_NAME = "statistics.json"
_SEPARATOR = "\x1f"
_PARTS = ("center", "scale")

ByChannel = list[list[float]]  # The centres and the scales of a tensor's channels.


def is_stored(statistics: Any) -> bool:
    """Whether this is the content of `statistics.json`, rather than pairs of centre and scale."""
    return isinstance(statistics, Mapping) and isinstance(statistics.get("format_version"), int)


def check_stored(stored: Any, measured: Sequence[str] = ()) -> None:
    """Refuses what is not a whole `statistics.json` with statistics for all of `measured`."""
    versions.STATISTICS.check(stored, FILE_NAME)
    if not (is_stored(stored) and _is_complete(stored)):
        raise DataError(f"statistics should be a BatchNormalizer's {FILE_NAME}, loaded as JSON.")
    for name in measured:
        if name not in stored["features"]:
            raise DataError(
                f"the statistics were taken from {listed(stored['features'])}, not from {name!r}. "
                "Pass the features and the reference that they were fitted with."
            )


def _is_complete(stored: Mapping[str, Any]) -> bool:
    try:
        lists = [np.array(found[part]) for found in stored["features"].values() for part in _PARTS]
        names, rows = [*stored["batch_key"], *stored["keys"]], len(stored["keys"]) + 1
    except (AttributeError, KeyError, TypeError, ValueError):
        return False
    numeric = all(part.shape == (rows,) and part.dtype.kind in "if" for part in lists)
    return numeric and all(isinstance(name, str) for name in names)


def by_channel(
    statistics: Any, features: str | Sequence[str] | None, reference: int | str | None
) -> ByChannel:
    """Returns a list of centres and one of scales, with one entry in all or one for each channel.

    `statistics` is such a pair already, or a `statistics.json` whose `features` are the channels.
    """
    if reference is not None:
        raise OptionError(
            f"reference={reference!r} has no effect with statistics. Pass that channel's alone."
        )
    if isinstance(statistics, Mapping):
        names = as_names(features)
        check_stored(statistics, names)
        found = statistics["features"]
        if statistics["batch_key"]:
            raise OptionError(
                f"the statistics differ by {listed(statistics['batch_key'])}, which a tensor does "
                "not have. Pass a dict of features to ops.normalize_features."
            )
        if not names and len(found) != 1:
            raise OptionError(
                f"the statistics are of {listed(found)}. Say which belongs to which channel: in "
                "features, or by passing (centers, scales)."
            )
        statistics = [[found[name][part][0] for name in names or found] for part in _PARTS]
    elif features is not None:
        raise OptionError(f"features has an effect only with a {FILE_NAME} as statistics.")
    try:
        center, scale = (np.atleast_1d(part) for part in statistics)
        usable = center.ndim == scale.ndim == 1 and np.isfinite([*center, *scale]).all()
    except (TypeError, ValueError):
        usable = False
    if not usable or not scale.all():
        raise OptionError(
            f"statistics should be a loaded {FILE_NAME}, or (center, scale) with a number or one "
            f"for each channel and no scale of 0, not {statistics!r}."
        )
    return [center.tolist(), scale.tolist()]


def key_texts(batch: Mapping[str, Any], batch_key: Sequence[str]) -> tf.Tensor:
    """Joins each example's key features into one string, in which a missing one is empty."""
    parts = []
    for name in batch_key:
        if name not in batch:
            raise DataError(unknown("feature", name, batch))
        part = batch[name]
        if not isinstance(part, tf.RaggedTensor):
            part = tf.convert_to_tensor(part)
            part = part[:, None] if part.shape.rank == 1 else part
        if part.dtype.is_floating:  # Whole floats are spelt as the integers they stand for.
            part = tf.strings.regex_replace(tf.as_string(part, precision=9), r"\.0*$", "")
        elif part.dtype.is_integer:
            part = tf.as_string(part)
        parts.append(tf.strings.reduce_join(part, axis=1, separator=","))
    return tf.strings.join(parts, _SEPARATOR)


class FittedStatistics:
    """Looks up each example's statistics. Row 0 has the overall ones, for keys not seen.

    It holds constants and no lookup table, so a graph that uses it is exported without it.
    """

    def __init__(self, stored: Mapping[str, Any]) -> None:
        check_stored(stored)
        self._batch_key = tuple(stored["batch_key"]) if stored["keys"] else ()
        with tf.init_scope():
            self._statistics = {
                name: tuple(constant(found[part]) for part in _PARTS)
                for name, found in stored["features"].items()
            }
            encoded = [key.encode(errors="surrogateescape") for key in stored["keys"]]
            self._keys = tf.constant(encoded, tf.string)
            self._by_hash = tf.cast(tf.argsort(_hashes(self._keys)), tf.int64)
            self._hashes = tf.gather(_hashes(self._keys), self._by_hash)
            message = f"two keys in {FILE_NAME} are equal, or have the same hash."
            tf.debugging.assert_none_equal(self._hashes[1:], self._hashes[:-1], message=message)

    def lookup(self, batch: Mapping[str, Any]) -> tuple[dict[str, Any], tf.Tensor]:
        """Returns each feature's `(center, scale)` for the batch, and the row each example uses."""
        rows = tf.zeros([1], tf.int64)
        if self._batch_key:
            rows = self._rows(key_texts(batch, self._batch_key))
        found = {
            name: tuple(tf.gather(part, rows)[:, None] for part in pair)
            for name, pair in self._statistics.items()
        }
        return found, rows

    def _rows(self, keys: tf.Tensor) -> tf.Tensor:
        place = tf.searchsorted(self._hashes, _hashes(keys))
        candidate = tf.gather(self._by_hash, tf.minimum(place, tf.size(self._keys) - 1))
        return (candidate + 1) * tf.cast(tf.equal(tf.gather(self._keys, candidate), keys), tf.int64)


def _hashes(keys: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(keys, 2**63 - 1)


def constant(values: Sequence[Any]) -> tf.Tensor:
    """Makes an int64 constant of integers, so that they stay exact, and else a float64 one."""
    whole = all(isinstance(value, int) for value in values)
    return tf.constant(list(values), tf.int64 if whole else tf.float64)
