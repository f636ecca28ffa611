"""SequenceWindower's options, errors and report, on small examples."""

import numpy as np
import pytest

import tfx_sequences as tfxs
from tests.support.lab import NAN, bag, rows_of, series

SHUFFLED = rows_of("id t v", ("A", 3, 30), ("B", 1, 7), ("A", 1, 10), ("B", 2, 8), ("A", 2, 20))
TEN = series(range(1, 11))


def at(*times):
    return [{"t": t, "v": i} for i, t in enumerate(times)]


@pytest.mark.parametrize("shards", [1, 2, 5])
def test_rows_in_any_order_and_any_files_give_the_same_windows(lab, shards):
    result = lab.window(lab.artifact(SHUFFLED, shards=shards), sequence_key="id", length=2)
    assert bag(result.rows()) == bag(
        rows_of(
            "id v window_start window_end",
            (["A"], [10, 20], [1], [2]),
            (["A"], [20, 30], [2], [3]),
            (["B"], [7, 8], [1], [2]),
        )
    )


@pytest.mark.parametrize("tiny", [False, True])
@pytest.mark.parametrize("eval_times", [(3, 6), (7, 8), (3,)])
def test_a_sequence_that_was_split_by_row_is_refused(lab, request, tiny, eval_times):
    if tiny:
        request.getfixturevalue("tiny_blocks")
    message = "split row by row.*split_at or split_by_sequence.*partition_feature_name"
    with pytest.raises(tfxs.DataError, match=message):
        lab.window({"train": at(1, 2, 4, 5, 7), "eval": at(*eval_times)}, length=2)


def test_splits_that_follow_each_other_are_windowed_alone(lab, tiny_blocks):
    result = lab.window({"train": TEN[:7], "eval": TEN[7:]}, length=3)
    assert (len(result.rows()), result.values("v", "eval")) == (5, [[8, 9, 10]])


def test_a_split_option_pools_the_splits_first(lab):
    result = lab.window({"a": TEN[::2], "b": TEN[1::2]}, length=9, split_at={"eval": 10})
    assert (result.splits, result.values("v")) == (["train", "eval"], [list(range(1, 10))])


@pytest.mark.parametrize("boundary", [8, 7.5, "8", "-2"])
def test_history_reaches_back_over_a_boundary_and_targets_never_do(lab, boundary):
    result = lab.window(TEN, length=3, targets=["v"], horizon=1, split_at={"eval": boundary})
    assert result.values("future_v") == [[4], [5], [6], [7]]
    assert result.values("future_v", "eval") == [[8], [9], [10]]
    assert result.values("v", "eval")[0] == [5, 6, 7]


def test_no_window_crosses_a_gap(lab):
    result = lab.window([{"t": t, "v": t} for t in (1, 2, 4, 5)], length=2, max_gap=1)
    assert (result.values("v"), result.report["figures"]["gaps"]) == ([[1, 2], [4, 5]], 1)


def test_irregular_steps_are_reported(lab):
    figures = lab.window(at(1, 2, 4, 5, 10), length=2, max_gap="none").report["figures"]
    assert [figures[k] for k in ("irregular_steps", "smallest_step", "largest_step")] == [2, 1, 5]


def test_short_runs_are_counted_and_an_empty_result_is_explained(lab):
    rows = series([1, 2], id="a") + series([1, 2, 3, 4, 5], id="b")
    report = lab.window(rows, sequence_key="id", length=3).report
    assert (report["rows_out"], report["figures"]["short_runs"]) == ({"train": 3}, 1)
    assert report["dropped"] == {"rows_in_short_runs": 2, "rows_without_enough_history": 2}
    with pytest.raises(tfxs.DataError, match=r"needs 6 rows, the longest run has 5.*allow_empty"):
        lab.window(rows, sequence_key="id", length=6)


def test_align_end_keeps_the_newest_row(lab):
    result = lab.window(series(range(6)), length=3, shift=2, align="end")
    assert result.values("v") == [[1, 2, 3], [3, 4, 5]]
    assert result.report["dropped"] == {
        "rows_without_enough_history": 2,
        "rows_left_over_by_shift": 1,
        "rows_between_windows": 1,
    }


def test_windows_cross_spans(lab):
    spans = [lab.artifact(TEN[:2], span=1), lab.artifact(TEN[2:4], span=2)]
    assert lab.window(spans, length=3).values("v") == [[1, 2, 3], [2, 3, 4]]


def test_float_steps_allow_for_rounding_and_no_more(lab):
    tenths = [t / 10 for t in range(1000)]
    figures = lab.window(at(*tenths), length=2, max_gap=0.1).report["figures"]
    assert (figures["gaps"], figures["irregular_steps"]) == (0, 0)
    large = at(2.0**23, 2.0**23 + 1, 2.0**23 + 3)
    assert lab.window(large, length=2, max_gap=1).values("v") == [[0, 1]]


def test_text_times_honour_offsets_and_durations(lab):
    times = ["2024-01-01T01:30:00+01:00", "2024-01-01", "2024-01-01 01:00", "2024-01-03T00:00:00Z"]
    result = lab.window(at(*times), length=3, max_gap="30m")
    assert result.rows() == [{"v": [1, 0, 2], "window_start": [times[1]], "window_end": [times[2]]}]
    assert lab.window(at(*times), length=1, split_at={"eval": "-1d"}).values("v", "eval") == [[3]]


def test_later_order_features_break_ties(lab):
    rows = rows_of("t event v", (1, "b", 2), (1, "a", 1), (0, "z", 0))
    assert lab.window(rows, order_by=["t", "event"], length=3).values("v") == [[0, 1, 2]]


def test_ties_are_merged_or_kept_in_an_order_fixed_by_their_values(lab):
    result = lab.window(TEN[:3] + TEN[:2], length=3, ties="dedupe")
    assert result.values("v") == [[1, 2, 3]]
    assert result.report["dropped"] == {"duplicate_rows": 2, "rows_without_enough_history": 2}
    tied = at(1, 1, 1, 1)
    forwards, backwards = (
        lab.window(r, length=4, ties="keep").values("v") for r in (tied, tied[::-1])
    )
    assert forwards == backwards
    assert sorted(forwards[0]) == [0, 1, 2, 3]


def test_equal_rows_are_merged_whatever_their_neighbours_lack(lab):
    spans = [lab.artifact(series([1.0, None, 3.0]), span=1), lab.artifact(series([1.0]), span=2)]
    assert lab.window(spans, length=1, ties="dedupe").report["dropped"] == {"duplicate_rows": 1}


def test_each_kind_of_feature_is_written_in_its_own_way(lab):
    rows = [
        {
            "a": 1,
            "b": "x",
            "t": t,
            "xy": [t, -t],
            "word": word,
            "site": f"s{t}",
            "tags": [1] * t,
            "y": f"c{t}",
        }
        for t, word in ((1, "u"), (2, None), (3, "w"))
    ]
    options = {
        "static_features": ["site", "tags"],
        "label": "y",
        "label_name": "next",
        "horizon": 1,
    }
    assert lab.window(rows, sequence_key=["a", "b"], length=3, short="pad", **options).rows() == [
        {
            "a": [1],
            "b": ["x"],
            "site": ["s2"],
            "tags": [1, 1],
            "next": ["c3"],
            "xy": [0, 0, 1, -1, 2, -2],
            "word": ["", "u", ""],
            "window_mask": [0, 1, 1],
            "window_start": [1],
            "window_end": [2],
        }
    ]


def test_missing_values_are_filled_or_counted(lab):
    rows = series([None, 1, None, 3], u=0)
    assert bag(lab.window(rows, length=4, missing="ffill").values("v")) == bag(
        [[NAN, 1.0, 1.0, 3.0]]
    )
    report = lab.window(rows, length=1, missing="drop").report
    assert (report["dropped"], report["figures"]["missing"]) == (
        {"windows_missing_history": 2},
        {"v": 2},
    )


def test_the_hash_of_split_by_sequence_never_changes(lab):
    rows = [{"id": key, "t": 1, "v": 1} for key in "abcdefgh"]
    result = lab.window(
        rows, sequence_key="id", length=1, split_by_sequence={"train": 1, "eval": 1}
    )
    assert "".join(key for (key,) in result.values("id", "eval")) == "abcef"


OPTIONAL_INT = 'feature {name: "v" type: INT value_count {min: 1 max: 1} presence {min_count: 1}}'
REQUIRED = 'feature {name: "v" type: %s shape {dim {size: 1}}}'


@pytest.mark.parametrize("schema", [OPTIONAL_INT, REQUIRED % "FLOAT"])
def test_a_schema_fixes_a_type_that_this_span_would_not_show(lab, schema):
    assert bag(lab.window(series([1, 2]), length=2, schema=schema).values("v")) == bag([[1.0, 2.0]])


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (at(1.7e9, 1.8e9), {}, "Store the time as int64 or as ISO 8601 text"),
        (at(1, 1), {}, r"the sequence has two rows at t=1\. If they belong to two series"),
        (at(1, 1), {"ties": "dedupe"}, "two different rows at t=1"),
        (at(1, None), {}, "no value for 't'"),
        (
            [*SHUFFLED, {"t": 9, "v": 1}],
            {"sequence_key": "id"},
            "a row with t=9 has no value for 'id'",
        ),
        (at("noon"), {}, "order_by 't': 'noon' is not an ISO 8601 time"),
        (at("9999-01-01"), {}, "between the years 1678 and 2261"),
        (at(1), {"max_gap": "1h"}, "max_gap is '1h', but 't' is int"),
        (at("2024-01-01"), {"max_gap": 5}, "pass a duration"),
        (at(1), {"split_at": {"eval": "2024-01-01"}}, "pass a value of the same kind"),
        (at(1), {"features": ["vv"]}, r"no feature 'vv'\. Did you mean 'v'\? There are: 't', 'v'"),
        (at(1), {"order_by": "time"}, "no feature 'time'.*There are: 't', 'v'"),
        (series([[1], [1, 2]]), {}, "'v' has 1 values in some rows and 2 in others"),
        (series([1, 2.0]), {}, "'v' has two types, float and int"),
        (series([2**24 + 1, None]), {}, "would change 16777217"),
        (series([1.0, NAN, 3.0]), {"missing": "error"}, "no value for 'v' at t=2. Pass missing="),
        (
            series([1, None, 3]),
            {"targets": "v", "horizon": 1, "missing_targets": "error"},
            "missing_targets=",
        ),
        (series([1], window_end=1), {}, "'window_end' is taken twice"),
        (series(["a"]), {"label": "v", "label_reduce": "max"}, "label 'v' is text"),
        (series([1, None]), {"schema": REQUIRED % "INT"}, "the schema requires it"),
        (series([1.5]), {"schema": REQUIRED % "INT"}, "the schema says int"),
        (series([[1, 2]]), {"schema": REQUIRED % "INT"}, "has 2 values, but the schema says 1"),
        (TEN, {"split_at": {"eval": 99}}, "'eval' comes out empty.*from 1 to 10.*eval at 99"),
        (TEN, {"length": 5, "max_window_values": 4}, "raise max_window_values"),
        (TEN, {"length": 10**12, "short": "pad"}, "raise max_window_values"),
        (TEN, {"max_output_bytes": 100}, "raise max_output_bytes"),
    ],
)
def test_data_that_does_not_fit_is_an_error_that_names_the_cause(lab, rows, options, message):
    with pytest.raises(tfxs.Error, match=f"^SequenceWindower: .*{message}"):
        lab.window(rows, **{"length": 1, **options})


@pytest.mark.parametrize(("shift", "dilation"), [(1, 1), (3, 1), (2, 3)])
def test_windows_equal_those_of_keras(lab, tiny_blocks, shift, dilation):
    import keras

    values = np.arange(40) ** 2
    theirs = keras.utils.timeseries_dataset_from_array(
        values, None, 4, shift, dilation, batch_size=None
    )
    ours = lab.window(series(values.tolist()), length=4, shift=shift, dilation=dilation)
    assert ours.values("v") == [window.tolist() for window in theirs.as_numpy_iterator()]


def test_mistakes_in_a_name_or_a_length_come_with_the_likely_remedy(lab):
    rows = [{"time": t, "temp": 1.0} for t in range(3)]
    with pytest.raises(tfxs.DataError, match=r"no feature 'tmep'\. Did you mean 'temp'"):
        lab.window(rows, order_by="time", length=2, features=["tmep"])
    with pytest.raises(tfxs.DataError, match="A smaller length or horizon needs fewer"):
        lab.window(rows, order_by="time", length=4)
