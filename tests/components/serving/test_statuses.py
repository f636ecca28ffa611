"""`ok` means that training had windows like this one, and one bad sequence spoils no other."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.lab import Lab
from tests.support.predicting import HOUR, SCALED, START, Trained, table, values, windows

DAY = 24 * HOUR


def at(times, key="a"):
    steps = np.arange(len(times))
    return pd.DataFrame({"k": key, "t": times, "v": steps % 5 + 0.5, "u": steps % 2 + 1.5})


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("statuses"))


@pytest.fixture(scope="module")
def hourly(lab):
    return Trained(lab, [windows(max_gap=None, length=4, features=["v", "u", "y"])], table(40))


@pytest.fixture(scope="module")
def plain(lab):
    return Trained(lab, [windows()], table())


def test_blank_rows_around_a_sequence_change_nothing(hourly):
    rows = table(keys="abc")
    before, after = (rows.assign(t=rows.t + n * HOUR)[["k", "t"]] for n in (-12, 12))
    for long in (False, True):
        found = hourly.predict(pd.concat([before, rows, after[after.k == "b"]]), long=long)
        pd.testing.assert_frame_equal(found, hourly.predict(rows, long=long))
        assert set(found.status) == {"ok"}


def test_a_sequence_without_any_value_has_no_prediction(hourly):
    found = hourly.predict(pd.concat([table(keys="a"), table(keys="b")[["k", "t"]]]))
    assert list(found.status) == ["ok", "missing values: 'v', 'u', 'y', in every row"]
    assert np.isnan(values(found)).all(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("column", ["u", "y"])
@pytest.mark.parametrize("lacking", [1, 4, 12])
def test_a_value_that_was_never_missing_in_training_is_needed(hourly, column, lacking):
    rows = table()
    expected = values(hourly.predict(rows))[1]
    rows.loc[12 - lacking : 11, column] = np.nan
    found = hourly.predict(rows)
    assert list(found.status) == [f"missing values: {column!r}", "ok"]
    assert np.isnan(values(found)[0]).all()
    np.testing.assert_allclose(values(found)[1], expected, rtol=1e-5)


def test_a_few_missing_values_in_training_do_not_excuse_a_whole_history(lab):
    rows = table(40)
    rows.loc[20, "u"] = np.nan
    model, rows = Trained(lab, [windows(length=4), SCALED], rows), table()
    rows.loc[[10, 11, *range(20, 24)], "u"] = np.nan
    assert list(model.predict(rows).status) == ["ok", "missing values: 'u'"]


def test_a_dead_sensor_is_named_though_ffill_hides_it(lab, plain):
    model, rows = Trained(lab, [windows(missing="ffill")], table(), like=plain), table()
    rows.loc[[11, *range(15, 24)], "u"] = np.nan
    constant = "constant, as never in training: 'u'"
    dead = "missing values, filled from before the history: 'u'"
    assert list(model.predict(rows).status) == ["ok", f"{constant}; {dead}"]


def test_an_input_far_outside_the_training_range_is_named(hourly):
    rows = table(keys="abcd")
    rows.loc[[11, 23, 35], "u"] = [15, 100, -100]
    rows.loc[35, "y"] = -1
    found = hourly.predict(rows)
    far = "far outside the training range: "
    assert list(found.status) == ["ok", far + "'u'", far + "'u', 'y'", "ok"]
    assert np.isfinite(values(found)).all()


@pytest.mark.parametrize("stuck_in_training", [False, True])
def test_a_stuck_sensor_is_named_unless_training_had_one(lab, plain, stuck_in_training):
    training, rows = table(), table(keys="abc")
    if stuck_in_training:
        training.loc[2:4, "u"] = 5.0
    rows.loc[9:11, "u"] = 5.0  # This is the whole history of a.
    rows.loc[[21, 23], "u"] = 5.0  # These are only the ends of that of b.
    found = Trained(lab, [windows()], training, like=plain).predict(rows)
    status = "ok" if stuck_in_training else "constant, as never in training: 'u'"
    assert list(found.status) == [status, "ok", "ok"]
    assert np.isfinite(values(found)).all()


def test_a_model_of_rows_knows_its_ranges_and_faults_too(lab):
    steps = [(tfxs.BatchNormalizer, {"features": "v", "scope": "batch"})]
    model = Trained(lab, steps, table()[["v", "y"]], roles={"y": "answer"})
    found = model.predict(pd.DataFrame({"v": ["1.5", "500", None, "ERR"]}))
    fine, far, missing, unreadable = found.status
    assert (fine, far) == ("ok", "far outside the training range: 'v'")
    assert missing == "missing values: 'v'"
    assert unreadable.startswith("unreadable value: 'ERR' in 'v'")
    assert list(found.prediction.notna()) == [True, True, False, False]


@pytest.mark.parametrize(
    ("hours", "status"),
    [
        ([0, 24, 48, 72], "the rows lie further apart than in training: 1d apart"),
        ([0, 2, 4, 6], "the rows lie further apart than in training: 2h apart"),
        ([0, 0.5, 1, 1.5], "the rows lie closer than in training: 30m apart"),
        ([0, 1, 3, 4], "the history crosses a gap"),
        ([0, 1.01, 2, 3], "ok"),
        ([-99, 0, 1, 2, 3], "ok"),
    ],
)
def test_rows_at_another_step_than_in_training_are_named(hourly, hours, status):
    (found,) = hourly.predict(at(START + pd.to_timedelta(hours, "h")).assign(y=1)).status
    assert found.startswith(status)


def shop_hours(start, days):
    times = pd.date_range(start, periods=days * 48, freq="30min", tz="Europe/Berlin")
    minute = times.hour * 60 + times.minute
    closes = np.where(times.dayofweek == 5, 13 * 60, 18 * 60)
    return times[(minute >= 9.5 * 60) & (minute < closes) & (times.dayofweek < 6)]


@pytest.fixture(scope="module")
def with_weekdays(tmp_path_factory):
    """Lends its graph to the models whose windows have a day of the week."""
    steps = [windows(horizon=3, calendar="day_of_week")]
    return Trained(Lab(tmp_path_factory.mktemp("weekdays")), steps, table())


@pytest.mark.parametrize(
    ("times", "max_gap"),
    [
        (pd.bdate_range("2024-02-01", "2024-04-12", tz="Europe/Berlin"), "2bd"),
        (pd.bdate_range("2024-02-01", "2024-04-12", freq="C", weekmask="Sun Mon Tue Wed"), "4d"),
        (shop_hours("2024-03-01", 40), "2d"),
    ],
    ids=["weekdays", "four days a week", "a shop's hours"],
)
def test_the_times_ahead_keep_to_the_weekdays_and_hours_of_training(
    lab, with_weekdays, times, max_gap
):
    zone = str(times.tz or "UTC")
    times = times if times.tz else times.tz_localize(zone)
    options = {"max_gap": max_gap, "horizon": 3, "calendar": "day_of_week", "timezone": zone}
    model, rows = Trained(lab, [windows(**options)], at(times), like=with_weekdays), at(times)
    stored = model.on_stored_windows(rows)
    ends = range(2, len(times) - 3)
    each = pd.concat(rows[end - 2 : end + 1].assign(k=f"{end:04}") for end in ends)
    found = model.predict(each, long=True)
    assert list(found.time) == [time for end in ends for time in times[end + 1 : end + 4]]
    assert set(found.status) == {"ok"}
    expected = np.concatenate([stored["a", times[end]] for end in ends])
    np.testing.assert_allclose(found.prediction, expected, rtol=1e-4, atol=1e-4)

    sunday = pd.Timestamp("2024-03-17 10:00", tz=zone) - DAY * int(max_gap == "4d")
    step = min(times[1:] - times[:-1])
    closed = model.predict(at([sunday - 2 * step, sunday - step, sunday]), long=True)
    assert "weekdays or at hours that training never had" in closed.status[0]


@pytest.mark.parametrize("day", [1, 28, 29, 30, 31])
def test_monthly_rows_keep_their_day(lab, plain, day):
    months = pd.period_range("2022-01", periods=30, freq="M")
    times = [pd.Timestamp(f"{m}-{min(day, m.days_in_month):02}", tz="UTC") for m in months]
    model = Trained(lab, [windows(max_gap="1mo")], at(times), like=plain)
    ends = range(2, 28)
    each = pd.concat(at(times[end - 2 : end + 1], f"{end:02}") for end in ends)
    found = model.predict(each, long=True)
    assert list(found.time) == [time for end in ends for time in times[end + 1 : end + 3]]
    assert set(found.status) == {"ok"}


@pytest.mark.parametrize("blank_in_training", [True, False])
def test_an_integer_is_padded_as_in_training_whatever_the_other_sequences_lack(
    lab, blank_in_training
):
    def its_input(output, batch):
        return {"y": tf.where(batch["y"] == batch["y"], batch["y"], -1)}

    rows = pd.concat([table(), table(3, "c")], ignore_index=True).astype({"y": "Int64"})
    rows.loc[5, "y"] = None if blank_in_training else 1
    model = Trained(lab, [windows(features=["v", "y"], short="pad")], rows, its_input)
    short, gappy = table(1, "a").assign(y=1), table(3, "b").assign(y=[1, None, 1])
    padding = -1 if blank_in_training else 0
    for asked in (short, pd.concat([short, gappy])):
        found = model.predict(asked)
        np.testing.assert_array_equal(found.filter(like="y_").iloc[0].tolist(), [padding] * 2 + [1])
        assert found.status[0] == "ok"


def test_padding_that_training_never_had_is_named(lab):
    model = Trained(lab, [windows(short="pad")], table())
    found = model.predict(pd.concat([table(1, "a"), table(3, "b")]))
    assert list(found.status) == ["too few rows: training had no padded window", "ok"]


@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda row: pd.concat([row, row]), "two rows at t='2024-03-30T23:00:00Z'. Keep the one"),
        (lambda row: pd.concat([row, row.assign(v=1.0)]), "two rows at"),
        (lambda row: row.assign(u="ERR"), "unreadable value: 'ERR' in 'u' is not a number"),
        (lambda row: row.assign(y="0.5"), "unreadable value: '0.5' in 'y'"),
        (lambda row: row.assign(t="soon"), "unreadable value: 'soon' in 't'"),
        (lambda row: row.assign(t=None), "a row has no value for 't'"),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_one_bad_sequence_spoils_no_other(hourly, tmp_path, spoil, status, as_file):
    rows = table(keys=[f"{n:02}k" for n in range(100)])
    expected = hourly.predict(rows)
    rows["t"] = rows.t.astype(str)
    rows = pd.concat([rows.drop(23), spoil(rows.loc[[23]])])
    rows.to_csv(tmp_path / "a.csv", index=False)
    found = hourly.predict(tmp_path / "a.csv" if as_file else rows)
    assert found.status[1].startswith(status)
    pd.testing.assert_frame_equal(found.drop(1), expected.drop(1))


def test_rows_without_a_key_or_any_time_get_a_line_of_their_own(hourly):
    rows = pd.concat([table(), table(1, "c").assign(t=pd.NaT), table(1, "a").assign(k=None)])
    found = hourly.predict(rows)
    assert list(found.k) == [None, "a", "b", "c"]
    lacks = "a row has no value for "
    assert list(found.status) == [lacks + "'k'", "ok", "ok", lacks + "'t'"]


def test_a_spreadsheets_empty_last_lines_are_no_fault_in_a_frame_either(hourly):
    rows = table().reindex(range(26))
    pd.testing.assert_frame_equal(hourly.predict(rows), hourly.predict(table()))


def test_a_stray_decimal_comma_spoils_only_its_own_sequence(lab, plain, tmp_path):
    model = Trained(lab, [windows()], table().to_csv(index=False, sep=";", decimal=","), like=plain)
    rows = table().astype({"u": object})
    rows.loc[0, "u"] = "1,5"
    rows.to_csv(tmp_path / "a.csv", index=False)
    found = model.predict(tmp_path / "a.csv")
    assert list(found.status) == ["unreadable value: '1,5' in 'u' is not a number", "ok"]
    np.testing.assert_array_equal(values(found), values(model.predict(table())))


def test_a_trainers_artifact_holds_a_model(hourly, tmp_path):
    shutil.copytree(hourly.path, tmp_path / "10" / "Format-Serving")
    for folder in (tmp_path, tmp_path / "10"):
        assert tfxs.Predictor(folder).predict(table()).equals(hourly.predict(table()))


def test_an_unreadable_cell_that_the_model_does_not_need_is_no_fault(plain):
    assert list(plain.predict(table().assign(y="ERR")).status) == ["ok", "ok"]


def test_now_alone_is_refused_unless_it_decides_which_sum_is_over(lab, plain):
    def model(aggregate):
        grid = {"sequence_key": "k", "order_by": "t", "step": "1h", "aggregate": aggregate}
        return Trained(lab, [(tfxs.Regridder, grid), windows()], table(), like=plain)

    assert list(model("sum").predict(table(), now=START + DAY).status) == ["ok", "ok"]
    with pytest.raises(tfxs.OptionError, match="only with max_age, or with a Regridder that sums"):
        model("mean").predict(table(), now=START + DAY)


ACROSS_TWENTY_YEARS = """
import sys
import pandas as pd
import tfx_sequences as tfxs
from tests.support.memory import peak_bytes
predictor = tfxs.Predictor(sys.argv[1])
times = ["2004-01-01", "2024-01-01"]
rows = pd.DataFrame({"k": "a", "t": times, "v": [2.5, 4.5], "u": [1.5, 2.5]})
found = predictor.predict(rows)
print(found.status[0], found.window_end[0].year, *found.filter(like="v_").iloc[0])
try:
    predictor.predict(rows, all_windows=True)
except tfxs.DataError as error:
    print(error)
print(peak_bytes() >> 20)
"""


@pytest.mark.extended
def test_of_a_long_filled_hole_only_the_newest_window_is_made(lab):
    grid = {"sequence_key": "k", "order_by": "t", "step": "1s", "max_fill": 10**9}
    steps = [(tfxs.Regridder, grid), windows(max_gap="1s", missing="ffill")]
    rows = at(pd.date_range(START, periods=20, freq="1s"))
    model = Trained(lab, steps, rows, lambda output, batch: {"v": batch["v"]})
    command = [sys.executable, "-c", ACROSS_TWENTY_YEARS, model.path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    newest, refusal, megabytes = done.stdout.splitlines()
    assert newest == "ok 2024 2.5 2.5 4.5"
    assert "all_windows" in refusal
    assert int(megabytes) < 2000
