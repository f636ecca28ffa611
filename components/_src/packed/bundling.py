"""Mixes windows that are about to be written whole, in a way that still compresses well.

Neighbouring windows share most of their values, and if each lay anywhere, the files would be ten
times as large. So a few form a *bundle* with one draw, and as many bundles as gzip can see at once
take turns.
"""

import numpy as np

_BUNDLE = 8
_GZIP_SEES_BYTES = 6500  # At its fastest level, it finds few repeats that lie further back.
_BYTES_WORTH_BUNDLING = range(512, 12_000)  # Of a window.
_FEWEST_BUNDLED = 4096  # Windows. Fewer take little space, and would be mixed badly.


def mixed_order(draws: np.ndarray, window_bytes: int, *, may_bundle: bool) -> np.ndarray:
    """Orders consecutive windows by a random number that has been drawn for each."""
    if not may_bundle or len(draws) < _FEWEST_BUNDLED or window_bytes not in _BYTES_WORTH_BUNDLING:
        return np.argsort(draws)
    turns = max(_GZIP_SEES_BYTES // window_bytes, 2)
    bundle, member = np.divmod(np.arange(len(draws)), _BUNDLE)
    rank = np.argsort(np.argsort(draws[::_BUNDLE]))[bundle]
    return np.lexsort((rank, member, rank // turns))
