"""Windowing a span at a time: `history`, `ties="latest"` and boundaries given at run time."""

import collections
import tempfile
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tfx import types
from tfx.orchestration.data_types import RuntimeParameter
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support import reference
from tests.support.lab import Lab, bag, series
from tests.support.strategies import expected_windows, readings, seeds, sizes, window_options
from tfx_sequences._src.engine import memory
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.tfx.component import read_options

CHANNEL = types.Channel(type=standard_artifacts.Examples)
OPTIONAL = 'feature {name: "%s" type: %s value_count {min: 1 max: 1}}'


def at(*times):
    return [{"t": t, "v": float(t)} for t in times]


def spans_of(lab, *deliveries):
    return [lab.artifact(rows, span=span) for span, rows in enumerate(deliveries, start=1)]


def last_day(lab, *deliveries, **options):
    """As from a resolver, the history holds the day's own span too."""
    spans = spans_of(lab, *deliveries)
    return lab.window(spans[-1], history=spans, **options)


@settings(max_examples=settings.default.max_examples // 2)
@given(readings(), window_options(), sizes, seeds, st.sampled_from(["error", "dedupe", "latest"]))
def test_the_spans_outputs_together_are_the_windows_of_one_run(rows, options, size, seed, ties):
    random = np.random.default_rng(seed)
    options.update(short="drop", max_windows=None, ties=ties)
    if options["align"] != "clock":
        options["shift"] = 1
    # Each sequence is cut at times of its own.
    cuts = {key: np.sort(random.integers(35, size=2)) for key in sorted({r["id"] for r in rows})}
    days = np.array([np.searchsorted(cuts[row["id"]], row["t"]) for row in rows])
    some_are_late = options["max_gap"] == 1  # Then every late row fills a gap.
    if some_are_late:
        days = np.where(random.random(len(rows)) < 0.2, random.integers(3, size=len(rows)), days)
        for key in cuts:  # Blank rows that come before any value are left out for good.
            first = reference.trimmed([row for row in rows if row["id"] == key], options)[:1]
            days[[rows.index(row) for row in first]] = 0
    sent_again = (random.random(len(rows)) < 0.3) & (ties != "error")
    gappy = any(row["n"] is None for row in rows)
    schema = OPTIONAL % ("n", "INT") if gappy else ""
    schema += OPTIONAL % ("x", "FLOAT") if any(row["x"] is None for row in rows) else ""

    found, spans = collections.defaultdict(list), []
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(memory, "SIZES", size):
        lab = Lab(folder)
        for day in range(3):
            today = np.flatnonzero((days == day) | ((days < day) & sent_again))
            spans.append(lab.artifact([rows[i] for i in today], span=day))
            history = spans if seed % 2 else spans[:-1]
            try:
                result = lab.window(spans[-1], history=history, schema=schema, **options)
            except tfxs.DataError as error:
                if some_are_late and 'missing="ffill" now fills' in str(error):
                    return
                raise
            assert result.report["figures"]["history"]["insertions"] == 0
            for split in result.splits:
                found[split] += result.rows(split)
    together = {split: bag(windows) for split, windows in found.items() if windows}
    assert together == expected_windows(rows, {**options, "may_go_on": True})


def test_the_output_is_the_days_span_and_the_report_counts_the_history(beam_lab):
    first, third = beam_lab.artifact(at(1, 2, 3), span=1), beam_lab.artifact(at(5, 6), span=3)
    late = beam_lab.artifact(at(4), span=2, version=7)
    result = beam_lab.window(late, history=[first, third], length=2, max_gap=1)
    assert result.values("v") == [[3, 4], [4, 5]]
    assert (result.examples.span, result.examples.version) == (2, 7)
    assert result.report["figures"]["history"] == {
        "rows": 5,
        "windows_left_to_earlier_runs": 3,
        "corrected_rows": 0,
        "insertions": 0,
        "rows_short_of_history": 0,
        "labels_without_late_rows": 0,
    }


def test_a_late_row_that_dilation_skips_still_brings_its_window(lab):
    result = last_day(lab, at(1, 3), at(2), length=2, dilation=2, max_gap=1)
    assert result.values("v") == [[1, 3]]


def test_a_corrected_row_brings_the_windows_that_hold_its_values(lab, tiny_blocks, caplog):
    today = [{"t": 3, "v": 30.0}, *at(6)]  # The second is only sent again.
    result = last_day(lab, at(*range(1, 8)), today, length=2, dilation=2, ties="latest")
    assert result.values("v") == [[1, 30], [30, 5]]
    assert result.report["dropped"] == {
        "duplicate_rows": 1,
        "rows_without_enough_history": 2,
        "superseded_rows": 1,
    }
    assert "1 row(s) correct the history" in caplog.text


def test_a_corrected_row_brings_the_windows_that_are_filled_from_it(lab, tiny_blocks):
    rows = series([1.0, *[None] * 30, 5.0, 6.0])
    result = last_day(lab, rows, series([2.0]), length=2, missing="ffill", ties="latest")
    assert result.values("v") == [[2, 2]] * 30 + [[2, 5]]


def test_a_late_row_that_would_fill_windows_already_written_is_refused(lab, tiny_blocks):
    rows = series([1.0]) + series([None] * 30, start=3)
    with pytest.raises(tfxs.DataError, match=r"late rows.*now fills 'v' at t=.*Start afresh"):
        last_day(lab, rows, at(2), length=2, max_gap=1, missing="ffill")


@pytest.mark.parametrize(("max_gap", "insertions"), [(None, 1), (40, 1), (39, 0)])
def test_late_rows_inside_a_run_are_counted(lab, tiny_blocks, caplog, max_gap, insertions):
    result = last_day(lab, at(0, 40), at(*range(1, 40)), length=2, max_gap=max_gap)
    assert len(result.rows()) == 40
    assert result.report["figures"]["history"]["insertions"] == insertions
    assert ("fill no gap" in caplog.text) == bool(insertions)


@pytest.mark.parametrize(
    ("history", "options", "short"),
    [
        (at(8, 9), {"length": 4}, 1),
        (at(7, 8, 9), {"length": 4}, 0),
        (at(1, 9), {"length": 3, "max_gap": 1}, 0),
        (series([None] * 29, start=-19, u=1.0), {"length": 2, "missing": "ffill", "max_gap": 1}, 1),
    ],
)
def test_a_history_that_is_too_short_is_noticed(lab, tiny_blocks, caplog, history, options, short):
    report = last_day(lab, history, at(10, 11), **options).report
    assert report["figures"]["history"]["rows_short_of_history"] == short
    assert ("pass more of them as history" in caplog.text) == bool(short)


def test_a_new_version_of_the_newest_span_writes_all_of_its_windows(lab):
    spans = spans_of(lab, at(1, 2), at(3, 4, 5))
    again = lab.artifact(at(3, 4), span=2, version=1)
    assert lab.window(again, history=[*spans, again], length=2).values("v") == [[2, 3], [3, 4]]
    with pytest.raises(tfxs.DataError, match="version 0 of span 2, but history holds its version"):
        lab.window(spans[1], history=[again], length=2)
    with pytest.raises(tfxs.DataError, match="replaces version 0, which the windows of later"):
        lab.window(lab.artifact(at(1, 2), span=1, version=1), history=spans, length=2)


def test_the_historys_splits_stay_apart_and_an_empty_one_is_explained(lab):
    days = {"train": at(1, 2), "eval": at(3, 4)}, {"eval": at(5)}
    result = last_day(lab, *days, length=2, allow_empty=True)
    assert (result.rows("train"), result.values("v", "eval")) == ([], [[4, 5]])
    with pytest.raises(tfxs.DataError, match=r"'train' comes out empty.*left to earlier runs"):
        last_day(lab, *days, length=2)
    with pytest.raises(tfxs.DataError, match="whose times overlap"):
        last_day(lab, {"train": at(1, 3)}, {"eval": at(2)}, length=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shift": 2}, 'shift=2 needs align="clock"'),
        ({"shift": 2, "align": "end"}, 'shift=2 needs align="clock"'),
        ({"short": "pad"}, 'short="pad" would write'),
        ({"max_windows": 1}, "max_windows cannot know"),
        ({"split_last": {"eval": 1}}, "split_last cannot know"),
        ({"end_is_event": True, "label_reduce": "any", "horizon": 1}, "end_is_event cannot know"),
        ({"split_at": {"eval": "-1"}}, "would count back from another row"),
    ],
)
def test_options_that_cannot_be_exact_are_refused_when_the_component_is_made(options, message):
    with pytest.raises(tfxs.OptionError, match=f"^SequenceWindower: with history, .*{message}"):
        tfxs.SequenceWindower(examples=CHANNEL, history=CHANNEL, order_by="t", length=2, **options)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, None], {}, "as float here and as int64 in spans that have none"),
        (
            [1.0, float("nan")],
            {"label": "v", "label_reduce": "any", "missing_targets": "keep"},
            "as float here",
        ),
        ([None, None], {}, "its type is unknown"),
    ],
)
def test_a_type_that_would_change_from_day_to_day_is_refused(lab, values, options, message):
    with pytest.raises(tfxs.DataError, match=message):
        lab.window(series(values), history=[], length=1, **options)


def test_the_newest_span_wins_a_tie_in_any_split(lab, tiny_blocks):
    spans = spans_of(lab, series([1, 2, 3]), series([20], start=2), {"eval": series([30], start=3)})
    result = lab.window(spans[::-1], length=1, ties="latest")
    assert (result.values("v"), result.values("v", "eval")) == ([[1], [20]], [[30]])
    assert result.report["dropped"] == {"superseded_rows": 2}


def test_a_tie_that_no_span_settles_is_an_error(lab):
    with pytest.raises(tfxs.DataError, match="two different rows at t=1 in one span and version"):
        lab.window(series([1]) + series([2]), length=1, ties="latest")
    with pytest.raises(tfxs.DataError, match='corrects the other, pass ties="latest"'):
        last_day(lab, series([1]), series([2]), length=1)


@pytest.mark.parametrize("default", [None, 7])
def test_a_boundary_given_at_run_time_takes_its_place_among_the_others(default):
    split_at = {"test": 9, "eval": RuntimeParameter("eval_from", int, default)}
    node = tfxs.SequenceWindower(examples=CHANNEL, order_by="t", length=1, split_at=split_at)
    given = {
        name: 5 if value is split_at["eval"] else value
        for name, value in node.exec_properties.items()
    }
    assert list(read_options(WindowOptions, given).split_at.items()) == [("test", 9), ("eval", 5)]
