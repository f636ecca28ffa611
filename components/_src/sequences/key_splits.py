"""Dealing whole sequences into splits."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.columns import Table


def split_by_key(keys: Table, weights: Mapping[str, int]) -> np.ndarray:
    """Each key's index among the splits. Users rely on this hash: it must never change."""
    names = sorted(weights)
    limits = np.cumsum([weights[name] for name in names])
    spelt = [map(_key_bytes, column.values.to_pylist()) for column in keys.columns.values()]
    digests = (hashlib.sha256(b"\x1f".join(key)).digest() for key in zip(*spelt, strict=True))
    buckets = [int.from_bytes(digest[:8], "big") % int(limits[-1]) for digest in digests]
    as_given = np.array([list(weights).index(name) for name in names])
    return as_given[np.searchsorted(limits, buckets, side="right")]


def _key_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).encode()
