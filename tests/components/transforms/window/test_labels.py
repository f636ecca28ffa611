"""Labels from events: none is lost before a failure, and none is written before it is known."""

import pytest
from tfx import types
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support.events import at
from tests.support.lab import NAN, plain, rows_of, series

CHANNEL = types.Channel(type=standard_artifacts.Examples)
FAULT = {"length": 2, "label": "fault", "label_reduce": "any", "horizon": 3}
ORDERS = {"sequence_key": "k", "length": 1, "label": "v", "features": "v", "horizon": "5h"}


def machine(*faults, start=1):
    return [{"t": t, "v": 1.5 * t, "fault": f} for t, f in enumerate(faults, start)]


def orders(**hours):
    return [{"k": k, "t": at(hour), "v": 1} for k, some in hours.items() for hour in some]


def labels(result, split="train"):
    return {row["window_end"][0]: row["label"][0] for row in result.rows(split)}


def by_key(result, split="train"):
    return sorted((r["k"][0], r["window_end"][0], r["label"][0]) for r in result.rows(split))


@pytest.mark.parametrize("how", ["any", "max"])
def test_a_failure_on_the_last_row_gives_all_its_positives(lab, tiny_blocks, how):
    result = lab.window(machine(0, 0, 0, 0, 0, 0, 0, 1), **{**FAULT, "label_reduce": how})
    assert labels(result) == {2: 0, 3: 0, 4: 0, 5: 1, 6: 1, 7: 1}
    reasons = {"rows_without_enough_history": 1, "rows_without_whole_horizon": 1}
    assert result.report["dropped"] == reasons


def test_a_failure_before_a_gap_gives_its_positives_too(lab):
    result = lab.window(machine(0, 0, 0, 1) + machine(0, 0, 0, start=50), max_gap=1, **FAULT)
    assert labels(result) == {2: 1, 3: 1}


def test_rows_that_stop_without_an_event_are_counted_and_give_no_label(lab):
    result = lab.window(machine(0, 0, 0, 0, 0, 0, 1, 0), **FAULT)
    assert labels(result) == {2: 0, 3: 0, 4: 1, 5: 1}
    assert result.report["dropped"]["rows_without_whole_horizon"] == 3


@pytest.mark.parametrize("values", [[11, 12, 13, 14, 15], [0.0, 0.0, 0.0, 0.0, 0.5]])
def test_the_greatest_of_a_measurement_needs_its_whole_horizon(lab, values):
    options = {"length": 1, "label": "v", "label_reduce": "max", "horizon": 3}
    assert labels(lab.window(series(values), **options)) == {1: values[3], 2: values[4]}


def test_the_rows_of_a_padded_run_that_end_no_window_are_counted(lab):
    result = lab.window(series([1, 2, 3]), length=5, short="pad", targets="v", horizon=1)
    reasons = {"rows_without_enough_history": 1, "rows_without_whole_horizon": 1}
    assert (len(result.rows()), result.report["dropped"]) == (1, reasons)


def test_the_calendar_goes_on_after_a_failure(lab):
    rows = [{**row, "t": at(row["t"] + 19)} for row in machine(0, 0, 0, 1)]
    result = lab.window(rows, calendar="hour", **FAULT)
    assert result.values("known_calendar_hour") == [[22, 23, 0], [23, 0, 1]]


def test_positives_that_lack_their_targets_are_named_in_a_warning(lab, caplog):
    result = lab.window(machine(0, 0, 0, 0, 0, 1), targets="v", **FAULT)
    assert labels(result) == {2: 0, 3: 1}
    assert "2 window(s) before an event at the end of a run are dropped" in caplog.text


def test_remaining_life_counts_down_to_the_last_row_from_its_cap(lab, tiny_blocks):
    options = {"length": 2, "end_is_event": True, "label_reduce": "time_to_event", "horizon": 3}
    assert labels(lab.window(series(range(7)), **options)) == {2: 3, 3: 3, 4: 3, 5: 2, 6: 1}


def test_a_sequence_that_goes_on_in_another_split_has_not_ended(lab, tiny_blocks):
    rows = {"train": series(range(4)), "eval": series(range(3), start=5)}
    result = lab.window(rows, length=1, end_is_event=True, label_reduce="any", horizon=2)
    assert (labels(result), labels(result, "eval")) == ({1: 0, 2: 0}, {5: 1, 6: 1})


def test_a_customer_who_stops_gets_0_once_the_time_has_passed(lab, tiny_blocks):
    result = lab.window(orders(a=[0, 5], b=[3, 6, 10]), label_reduce="count", **ORDERS)
    assert by_key(result) == [("a", at(0), 1), ("a", at(5), 0), ("b", at(3), 1)]
    assert result.report["dropped"] == {"rows_without_whole_horizon": 2}


def test_no_duration_reaches_into_another_split_of_the_input(lab, tiny_blocks):
    rows = {"train": orders(a=[0, 4, 7], b=[1, 3, 9]), "eval": orders(a=[8, 20], c=[12])}
    result = lab.window(rows, label_reduce="sum", **ORDERS)
    assert by_key(result) == [("a", at(0), 1), ("b", at(1), 1), ("b", at(3), 0)]
    assert by_key(result, "eval") == [("a", at(8), 0), ("c", at(12), 0)]
    assert result.report["dropped"]["windows_across_split_boundary"] == 1


def test_a_mean_of_no_rows_is_missing(lab):
    rows, options = orders(a=[0, 2, 20]), {**ORDERS, "label_reduce": "mean"}
    assert lab.window(rows, **options).report["dropped"]["windows_missing_target"] == 1
    kept = lab.window(rows, missing_targets="keep", **options)
    assert plain(labels(kept)) == plain({at(0): 1.0, at(2): NAN})
    with pytest.raises(tfxs.DataError, match="no value for 'v' in the 5h after t='2024-01-01T02"):
        lab.window(rows, missing_targets="error", **options)


def test_a_month_follows_the_calendar_and_text_can_be_counted(lab):
    days = ["2024-01-31", "2024-02-29", "2024-03-01", "2024-04-01"]
    rows = rows_of("t v id", *[(day, 1, "x") for day in days])
    result = lab.window(rows, length=1, label="id", label_reduce="count", horizon="1mo")
    assert labels(result) == dict(zip(days, [1, 1, 1], strict=False))


def test_a_horizon_with_too_many_rows_is_refused(lab, tiny_blocks):
    options = {**ORDERS, "horizon": "9d", "label_reduce": "sum", "max_window_values": 10}
    with pytest.raises(tfxs.DataError, match=r"rows in a horizon.*raise max_window_values"):
        lab.window(orders(a=range(300)), **options)


def test_late_rows_and_a_short_history_are_warned_of(lab, caplog):
    spans = [orders(a=[0], b=[9]), orders(a=[2], b=[16])]
    first, second = (lab.artifact(rows, span=span) for span, rows in enumerate(spans))
    result = lab.window(second, history=[first], label_reduce="sum", **ORDERS)
    assert by_key(result) == [("a", at(2), 0), ("b", at(9), 0)]
    assert "late rows lie in the horizon of 1 window(s)" in caplog.text
    assert "covers less time" not in caplog.text
    options = {**ORDERS, "horizon": "10h", "label_reduce": "sum"}
    lab.window(second, history=[first], **options)
    assert "the history covers less time than the horizon" in caplog.text


def test_test_holds_the_newest_windows_in_whatever_order_it_is_named(lab):
    options = {"length": 1, "label": "v", "features": "v", "horizon": 1}
    result = lab.window(series(range(5)), split_last={"test": 1, "eval": 1}, **options)
    found = {split: sorted(labels(result, split)) for split in result.splits}
    assert found == {"train": [1, 2], "eval": [3], "test": [4]}


def test_time_deltas_are_exact_where_float32_would_merge_the_times(lab):
    rows = [{"t": 1_700_000_000_000 + t, "v": 1} for t in (0, 1, 4, 50)]
    result = lab.window(rows, length=2, short="prefixes", time_deltas=True)
    assert result.values("time_delta") == [[0, 0], [0, 1], [1, 3], [3, 46]]


def test_a_duration_needs_times_that_are_text(lab):
    with pytest.raises(tfxs.OptionError, match=r"horizon='5h' needs times that are text.*of rows"):
        lab.window(series([1, 2], k="a"), **ORDERS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "30 days", "label": "y"}, 'whole number of rows, or a duration such as "30d"'),
        ({"horizon": "1d", "targets": "y"}, "targets=.* only with a horizon in rows"),
        ({"horizon": "1d", "label": "y", "lead": 1}, "lead=1 .* only with a horizon in rows"),
        ({"label": "y", "label_reduce": "time_to_event"}, "needs a horizon, which is the most"),
        ({"end_is_event": True, "horizon": 3}, 'end_is_event needs .*label_reduce="any"'),
        ({"end_is_event": True, "label": "y"}, "stands in for label"),
        (
            {"end_is_event": True, "horizon": 3, "label_reduce": "any", "known_future": "u"},
            "cannot go with targets or known_future",
        ),
        ({"min_length": 2}, 'only with short="prefixes"'),
        ({"short": "prefixes", "min_length": 3}, "min_length=3 is above length=2"),
        ({"split_last": {"train": 1}}, "split_last cannot name 'train'"),
        ({"split_last": {"eval": 1}, "split_at": {"eval": 1}}, "split_at or split_last, not both"),
    ],
)
def test_options_that_contradict_each_other_are_refused(options, message):
    with pytest.raises(tfxs.OptionError, match=message):
        tfxs.SequenceWindower(examples=CHANNEL, order_by="t", length=2, **options)


def test_a_run_that_fails_before_one_whole_horizon_is_not_too_short(lab):
    report = lab.window(machine(0, 0, 1), **FAULT).report
    assert (report["rows_out"], report["figures"]["short_runs"]) == ({"train": 1}, 0)
    assert "rows_in_short_runs" not in report["dropped"]


def test_in_a_log_of_orders_the_end_of_the_data_adds_no_positives(lab):
    rows = orders(a=[0, 17, 19], b=[0, 17], c=[0, 20])
    expected = [(k, at(0), 0) for k in "abc"]
    assert by_key(lab.window(rows, label_reduce="any", **ORDERS)) == expected
    failing = [{**row, "t": at(row["t"])} for row in machine(0, 0, 0, 1)]
    assert labels(lab.window(failing, **{**FAULT, "horizon": "5h"})) == {at(2): 1, at(3): 1}


def test_a_history_that_lacks_the_rows_before_a_waiting_label_is_warned_of(lab, caplog):
    spans = [orders(a=[11], z=[10, 15]), orders(z=[16])]
    history, today = (lab.artifact(rows, span=span) for span, rows in enumerate(spans))
    options = {**ORDERS, "length": 3, "short": "prefixes", "lookback": "4h", "label_reduce": "sum"}
    result = lab.window(today, history=[history], **options)
    assert by_key(result) == [("a", at(11), 0)]
    assert "the windows of 1 row(s) would reach back before the history" in caplog.text


def test_an_empty_text_is_no_event(lab):
    rows = series([1.0] * 5, y=None)
    rows[2]["y"] = "buy"
    result = lab.window(rows, length=1, label="y", label_reduce="count", horizon=2)
    assert labels(result) == {1: 1, 2: 1, 3: 0}


def test_a_lookback_allows_for_the_rounding_of_float_times(lab):
    rows = [{"t": n / 10, "v": n} for n in range(40)]
    assert lab.window(rows, length=5, lookback=0.3).values("window_mask") == [[0, 1, 1, 1, 1]] * 36


def test_split_last_warns_where_it_would_choose_windows_by_their_label(lab, caplog):
    options = {"length": 1, "horizon": 1, "split_last": {"eval": 1}}
    lab.window(series(range(5)), label="v", features="v", **options)
    assert "split_last" not in caplog.text
    lab.window(series(range(5)), end_is_event=True, label_reduce="any", **options)
    assert "pass split_at or split_by_sequence, not split_last" in caplog.text
