"""Hashes feature values, independently of how the examples were serialised or sharded."""

import functools
import hashlib

import farmhash
import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column, Table, places_within


def hash_rows(table: Table, seed: int = 0) -> np.ndarray:
    """Returns a uint64 for each row. A feature without values counts as absent."""
    total = np.zeros(table.rows, np.uint64)
    for name, column in table.columns.items():
        if not len(column.values):
            continue
        hashes = scramble(_bits(column) + _salt(name))
        if column.width == 1:
            total += hashes
        elif column.width:
            places = np.arange(column.width, dtype=np.uint64)
            total += scramble(hashes.reshape(table.rows, -1) + places).sum(axis=1)
        else:
            placed = scramble(hashes + places_within(column.lengths).view(np.uint64))
            # A row's one value must hash as it does where every row has one.
            hashes = np.where(np.repeat(column.lengths == 1, column.lengths), hashes, placed)
            running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])
            total += np.diff(running[column.offsets])
    return scramble(total + _salt(str(seed)))


def hash_last_values(table: Table) -> np.ndarray:
    """Hashes only each feature's last value, which for windows is many times as fast."""
    lasts = {name: column.last_values() for name, column in table.columns.items()}
    return hash_rows(Table(table.rows, lasts))


def scramble(bits: np.ndarray) -> np.ndarray:
    """Applies the SplitMix64 finaliser, in which each input bit affects every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def uniform(hashes: np.ndarray, occurrences: np.ndarray) -> np.ndarray:
    """Returns a pseudo-random number in [0, 1) for each pair of a hash and an integer."""
    mixed = scramble(hashes + scramble(occurrences.astype(np.int64).view(np.uint64)))
    return (mixed >> np.uint64(11)) / 2.0**53


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """Counts, for each item, the earlier items of the same group."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = places_within(np.diff(starts, append=len(groups)))
    return ranks


@functools.lru_cache(maxsize=1024)
def _salt(name: str) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little"))


def _bits(column: Column) -> np.ndarray:
    if column.kind == "text":
        encoded = column.values.dictionary_encode()
        return _fingerprints(encoded.dictionary)[encoded.indices.to_numpy()]
    values = column.numpy()
    if values.dtype.kind == "f":  # One pattern for all NaNs, and one for both zeros.
        values = np.where(np.isnan(values), np.nan, values + 0).astype(np.float64)
    return values.view(np.uint64)


def _fingerprints(texts: pa.Array) -> np.ndarray:
    """Returns FarmHash's Fingerprint64 of each value."""
    try:
        strings = texts.cast(pa.large_string()).to_numpy(zero_copy_only=False)
        return np.fromiter(map(farmhash.fingerprint64, strings), np.uint64, len(strings))
    except ValueError:  # pyfarmhash takes only UTF-8 without NUL, and TensorFlow is slow to load.
        import tensorflow as tf

        values = tf.constant(texts.to_numpy(zero_copy_only=False), tf.string)
        return tf.fingerprint(values).numpy().view("<u8")[:, 0]
