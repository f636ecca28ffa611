"""Exact sums, compared with Python's fractions."""

from fractions import Fraction

import numpy as np
import pytest

from tfx_sequences._src.columnar.exact_sums import ExactMoments, moments_by_group

FLOAT32 = np.finfo(np.float32)


@pytest.mark.parametrize(
    "values",
    [
        np.float32([FLOAT32.max, FLOAT32.smallest_subnormal, -FLOAT32.max, 0.1, 0, -7, 1e-20]),
        np.random.default_rng(0).normal(1e6, 1, 500).astype(np.float32),
        np.int64([2**63 - 1, -(2**63), -1, 2**28, 0, 2**56 + 1, 2**63 - 1]),
        np.int64([3, -4, 0, 2**28 - 1]),
        np.zeros(4, np.float32),
    ],
)
def test_moments_are_exact_in_every_group(values):
    group = np.arange(len(values)) % 2 * 2
    first, empty, last = moments_by_group(values, group, 3)
    assert empty == ExactMoments()
    assert first + last == moments_by_group(values[::-1], group * 0, 1)[0]
    for found, some in ((first, values[::2]), (last, values[1::2])):
        exact = [Fraction(value) for value in some.tolist()]
        assert (found.count, found.min, found.max) == (len(exact), min(exact), max(exact))
        assert found.mean_of(found.total) == sum(exact) / len(exact)
        assert found.mean_of(found.absolute) == sum(map(abs, exact)) / len(exact)
        assert found.mean_of(found.squares) == sum(value**2 for value in exact) / len(exact)
