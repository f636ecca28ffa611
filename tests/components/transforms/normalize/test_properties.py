"""For random data and formulas, normalised values equal the reference in any row order."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support import reference
from tests.support.lab import NAN
from tests.support.strategies import (
    one_of,
    seeds,
    staged,
)
from tfx_sequences import ops
from tfx_sequences._src.engine import memory
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.transforms.normalize import Normalizing

values = st.integers(-40, 40).map(lambda n: n / 8) | one_of([NAN, np.inf, 1e6, 0.1]).map(
    np.float32
).map(float)
formulas = st.fixed_dictionaries(
    {
        "center": one_of(["mean", "median", "min", "max", "first", "last", None]),
        "scale": one_of(["std", "range", "iqr", "mad", "mean_abs", "max_abs", None]),
    }
)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=3e-7, atol=1e-9)


@given(st.lists(st.lists(values, min_size=1, max_size=7), min_size=1, max_size=6), formulas, seeds)
def test_normalised_windows_equal_the_reference(windows, formula, seed):
    rows = [{"i": i, "v": window, "future_v": [2.0]} for i, window in enumerate(windows)]
    operation = Normalizing(NormalizeOptions(features=["v"], **formula))
    found = staged(operation, rows, memory.Sizes(), seed)[0]["train"]
    assert len(found) == len(windows)
    for row in found:
        window = windows[row["i"][0]]
        center, scale = reference.statistics(window, **formula)
        assert_close(row["v"], (np.array(window) - center) / scale)
        assert_close(row["future_v"], (2 - center) / scale)
        assert_close(row["v_center"] + row["v_scale"], [center, scale])
        assert_close(ops.normalize([window], **formula).values[0], row["v"])


@given(
    st.lists(
        st.tuples(one_of("ab"), st.lists(values, min_size=1, max_size=4)), min_size=1, max_size=9
    ),
    one_of(["mean", "min", "max", None]),
    one_of(["std", "range", "mean_abs", "max_abs", None]),
    seeds,
)
def test_batch_statistics_equal_the_reference_in_any_order(pairs, center, scale, seed):
    rows = [{"k": key, "v": window} for key, window in pairs]
    options = NormalizeOptions(
        features=["v"], center=center, scale=scale, scope="batch", batch_key="k"
    )
    found = staged(Normalizing(options), rows, memory.Sizes(), seed)[0]["train"]
    for row in found:
        pooled = [v for key, window in pairs if [key] == row["k"] for v in window]
        assert_close(row["v_center"] + row["v_scale"], reference.statistics(pooled, center, scale))
    again = staged(Normalizing(options), rows, memory.Sizes(), seed + 1)[0]["train"]
    assert sorted(repr(sorted(r.items())) for r in found) == sorted(
        repr(sorted(r.items())) for r in again
    )
