"""`Predictor` and `predict`, compared with what TensorFlow predicts from the stored windows."""

import csv
import datetime
import io
import itertools
import shutil
import sys

import hypothesis
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.lab import Lab
from tests.support.predicting import (
    HOUR,
    PLACE,
    SCALED,
    START,
    Trained,
    table,
    values,
    windows,
)
from tfx_sequences._src.recipe.agreement import agreed
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.serving import statuses
from tfx_sequences.pipeline import load_config
from tfx_sequences.pipeline._src.cli import main
from tfx_sequences.pipeline._src.cli.workspace import Workspace


def plausible(rows):
    """A filter of rows, which changes a feature."""
    return {**rows, "u": rows["u"] * 2}, rows["y"] < 2


def rising(windows):
    """A filter of windows, which makes the label from the future."""
    features = dict(windows)
    features["rises"] = features.pop("future_v")[:, -1] > windows["v"][:, -1]
    features["u"] = windows["u"] + 1
    return features, windows["v"][:, -1] > 3


def filtered(function):
    return tfxs.FilterMapper, {"fn": f"{__name__}.{function.__name__}"}


RECIPES = {
    "plain": [windows(targets=["v", "u"], shift=2, dilation=2, length=2), SCALED],
    "known": [
        (tfxs.Regridder, {**PLACE, "step": "1h", "max_fill": 1, "aggregate": "sum"}),
        windows(known_future="u", calendar="hour", lead=1, timezone="Europe/Berlin"),
        SCALED,
    ],
    "padded": [
        filtered(plausible),
        windows(short="pad", missing="ffill", calendar="hour", timezone="Europe/Berlin"),
        SCALED,
    ],
    "labelled": [
        windows(missing="drop"),
        (tfxs.Oversampler, {"label": "k"}),
        filtered(rising),
    ],
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    lab, made = Lab(tmp_path_factory.mktemp("predictor")), {}

    def get(name):
        if name not in made:
            rows = table()
            rows.loc[4:6, "u"] = np.nan  # So that the model may be asked about missing values.
            if name == "padded":  # Short runs, one of which has nothing to fill from.
                rows.loc[12:14, "u"] = np.nan
                rows = rows.drop(19)
            if name == "known":  # A step that Regridder fills.
                rows = rows.drop([14, 16])
            made[name] = Trained(lab, RECIPES[name], rows)
        return made[name]

    return get


@st.composite
def messy_tables(draw):
    """Shuffled rows with gaps and missing values."""
    rows = table(draw(st.integers(9, 16)), "abc"[: draw(st.integers(1, 3))])
    some = st.lists(st.integers(0, len(rows) - 1), max_size=3)
    rows.loc[draw(some), "u"] = np.nan
    rows.loc[draw(some), "y"] = 2
    return rows.drop(draw(some)).sample(frac=1, random_state=draw(st.integers(0, 9)))


@pytest.mark.parametrize(
    "name",
    [
        "known",
        "labelled",
        *(pytest.param(n, marks=pytest.mark.extended) for n in ("plain", "padded")),
    ],
)
def test_all_windows_equals_the_model_on_the_pipelines_own_windows(trained, name):
    model, compared = trained(name), []

    @hypothesis.settings(max_examples=hypothesis.settings().max_examples // 6)
    @hypothesis.given(messy_tables())
    def check(rows):
        predictions = model.predict(rows, all_windows=True).dropna(subset="window_end")
        found = dict(
            zip(predictions.set_index(["k", "window_end"]).index, values(predictions), strict=True)
        )
        assert len(found) == len(predictions)
        for place, expected in model.on_stored_windows(rows).items():
            np.testing.assert_allclose(found[place], expected, rtol=1e-4, atol=1e-4)
            compared.append(place)

    check()
    assert len(compared) > 10


def test_every_form_of_the_rows_gives_the_same_predictions(trained, tmp_path):
    model, rows = trained("plain"), table()
    rows.loc[11, "u"] = np.nan
    rows.to_csv(tmp_path / "a.csv", index=False)
    expected = model.predict(tmp_path / "a.csv")
    assert list(expected) == [
        *("k", "window_end", "prediction_1_v", "prediction_1_u"),
        *("prediction_2_v", "prediction_2_u", "status"),
    ]
    assert list(expected.window_end) == [START + 11 * HOUR] * 2
    assert list(expected.status) == ["ok"] * 2
    for form in [
        rows,
        rows.drop(columns="y").assign(unread=[{1, 2}] * len(rows))[::-1],
        rows.assign(t=rows.t.dt.tz_convert("Asia/Tokyo"), k=rows.k.astype("category")),
        rows.assign(t=rows.t.dt.tz_localize(None)).set_index(["k", "t"]),
        rows.assign(t=rows.t.astype(str)).convert_dtypes(),
        pa.concat_tables(pa.Table.from_pandas(part) for part in (rows[:5], rows[5:])),
        rows.to_dict("records"),
        [row.dropna().to_dict() for _, row in rows.astype({"t": str, "v": str}).iterrows()],
    ]:
        pd.testing.assert_frame_equal(model.predict(form), expected)


def test_each_sequence_has_a_status(trained):
    model, rows = trained("labelled"), table(keys="abcde")
    hour = (rows.t - START) // HOUR
    rows.loc[(rows.k == "d") & (hour == 10), "u"] = np.nan
    gone = {"b": hour > 1, "c": hour == 9, "e": hour > 7}
    rows = rows[~sum((rows.k == key) & hours for key, hours in gone.items()).astype(bool)]
    predictions = model.predict(rows, max_age=datetime.timedelta(hours=3), now=START + 12 * HOUR)
    assert list(predictions.status) == [
        "ok",
        "too few rows: 2 of 3",
        "too few rows since the last gap: 2 of 3; "
        "older than max_age, 3:00:00: the history ended 4h ago",
        "missing values: 'u'",
        "older than max_age, 3:00:00: the history ended 5h ago",
    ]
    assert list(((predictions.window_end - START) / HOUR).fillna(-1)) == [11, -1, 8, 9, 7]
    assert list(predictions.prediction.isna()) == [False, True, False, False, False]
    assert model.predict(rows, max_age="5h", now="2024-03-31").status[4] == "ok"
    assert model.predict(rows, max_age="1y").status[0].startswith("older than max_age, 1y: ")
    every = model.predict(rows[rows.k == "c"], all_windows=True)
    assert list(every.status) == ["ok"] * 7 + ["too few rows since the last gap: 2 of 3"]
    nothing = model.predict(rows[rows.k == "b"])
    assert (list(nothing), list(nothing.status)) == (list(predictions), [predictions.status[1]])


def test_a_sequence_that_a_filter_empties_is_named(trained):
    rows = table()
    predictions = trained("padded").predict(rows.assign(y=2 * (rows.k == "a")))
    assert list(predictions.status) == ["the filter drops all its rows", "ok"]


def test_the_rows_after_the_last_target_say_what_is_known_ahead(trained):
    model, rows = trained("known"), table()
    expected = model.on_stored_windows(rows)["a", START + 8 * HOUR]
    rows.loc[rows.t > START + 8 * HOUR, "v"] = np.nan
    predictions = model.predict(rows[:-1], long=True)
    np.testing.assert_allclose(predictions.prediction[:2], expected, rtol=1e-5)
    assert list(predictions.time[:2]) == [START + 10 * HOUR, START + 11 * HOUR]
    lacking = "known_future values are missing: 'u', in the 3 rows ahead"
    cause = "The rows end 2 after the history: add the others"
    assert list(predictions.status) == ["ok", "ok", f"{lacking}. {cause}"]
    assert predictions.loc[2, ["time", "prediction"]].isna().all()


def test_a_status_names_why_the_rows_ahead_are_missing(trained):
    rows = table(16, "abcde")
    hour = (rows.t - START) // HOUR
    rows.loc[(hour > 12) | (rows.k == "d") | ((rows.k == "e") & (hour > 3)), "v"] = np.nan
    rows.loc[(hour > 12) & (rows.k == "c"), "v"] = 0
    rows = rows[~((rows.k == "b") & hour.isin([13, 14])) & ~((rows.k == "e") & (hour > 3))]
    predictions = trained("known").predict(rows, max_age="4h", now=START + 15 * HOUR)
    fine, gap, zeros, empty, stopped = predictions.status
    assert fine == "ok"
    assert "A gap lies between t='2024-03-31T00:00:00Z' and t='2024-03-31T03:00:00Z'" in gap
    assert zeros.endswith("add rows ahead, in which that is empty and not 0")
    assert empty.startswith("missing values: 'v', in every row.")
    assert stopped.endswith("; older than max_age, 4h: the history ended 12h ago")
    assert all(s.startswith("known_future values are missing") for s in (gap, zeros, stopped))
    assert list(((predictions.window_end - START) / HOUR).fillna(-1)) == [12, 12, 15, -1, 3]
    assert list(predictions.prediction_1.notna()) == [True, False, False, False, False]
    (alone,) = trained("known").predict(rows[rows.k == "d"]).status
    assert alone == empty


def test_rows_that_lie_closer_than_in_training_are_flagged(trained):
    minutes = [0, 10, 20, 0, 30, 90, 0, 59, 119]  # One short step alone is no other rhythm.
    rows = table(3, "abc").assign(t=START + pd.to_timedelta(minutes, "min"), u=1.5)
    close, *others = trained("plain").predict(rows).status
    assert close.startswith(
        "the rows lie closer than in training: 10m apart, and there at least 1h"
    )
    assert others == ["ok", "ok"]


def test_spans_with_other_steps_agree_on_the_smallest(lab):
    spans = [lab.window([{"t": n * step, "v": 1.0} for n in range(4)], length=2) for step in (2, 5)]
    recipe = agreed({span.examples.uri: read_recipe(span.examples.uri) for span in spans})
    assert recipe.steps[-1].learnt["typical_steps"] == [2, 5]


def test_infinite_values_are_flagged(trained):
    rows = table()
    rows.loc[rows.t > START + 8 * HOUR, "v"] = np.nan
    rows.loc[11, "u"] = np.inf
    assert list(trained("known").predict(rows).status) == ["infinite values: 'known_u'", "ok"]
    overflowed = statuses.of_outputs({"prediction": np.array([[1.0], [-np.inf]])}, 2)
    assert list(overflowed) == ["ok", "the model gives infinity"]


def test_of_numbered_versions_the_highest_is_loaded(trained, tmp_path):
    for version, name in (("9", "labelled"), ("10", "plain"), ("other", "labelled")):
        shutil.copytree(trained(name).path, tmp_path / version)
    expected = trained("plain").predict(table())
    pd.testing.assert_frame_equal(tfxs.Predictor(tmp_path).predict(table()), expected)
    (tmp_path / "11").mkdir()
    for folder, message in ((tmp_path, "11 is the newest"), (tmp_path / "11", "no numbered")):
        with pytest.raises(tfxs.DataError, match=message):
            tfxs.Predictor(folder)


def test_the_calendar_ahead_needs_no_rows(trained):
    model, rows = trained("padded"), table(16)  # Berlin's clocks change within the last horizon.
    expected = model.on_stored_windows(rows)["a", START + 12 * HOUR]
    predictions = model.predict(rows[:13])
    np.testing.assert_allclose(values(predictions)[0], expected, rtol=1e-5)


def test_the_long_form_has_a_row_for_each_key_time_and_target(trained):
    model = trained("plain")
    wide, long = model.predict(table()), model.predict(table(), long=True)
    assert list(long) == ["k", "window_end", "step", "time", "target", "prediction", "status"]
    assert list(long.time) == list(np.repeat([START + 12 * HOUR, START + 13 * HOUR], 2)) * 2
    for row in long.itertuples():
        assert (
            wide.set_index("k").at[row.k, f"prediction_{row.step}_{row.target}"] == row.prediction
        )


@pytest.fixture(scope="module")
def gapless(tmp_path_factory):
    """Without max_gap or TableExampleGen, and with an output of a further axis."""

    def outputs(output, batch):
        return {"quantiles": output[:, :, None, None] + [-1.0, 1.0]}

    rows = table().assign(t=lambda rows: rows.t.map(pd.Timestamp.isoformat)).to_dict("records")
    steps = [windows(max_gap=None, timezone="Europe/Berlin")]
    return Trained(Lab(tmp_path_factory.mktemp("gapless")), steps, rows, outputs)


@pytest.mark.parametrize("step", ["15min", "D", "7D", "MS", "QS", pd.offsets.MonthEnd()], ids=str)
def test_forecast_times_continue_the_step_as_pandas_does(gapless, step):
    times = pd.date_range(end="2024-04-01", periods=6, freq=step, tz="Europe/Berlin")
    predictions = gapless.predict(table(4, "a").assign(t=times[:4]), long=True)
    assert list(predictions.time) == list(times[4:])
    np.testing.assert_allclose(predictions.quantiles_2 - predictions.quantiles_1, 2, rtol=1e-5)


def test_irregular_rows_give_forecasts_without_times_and_missing_values_are_named(gapless):
    rows = table(3, "a").assign(t=START + pd.to_timedelta([0, 50, 120], "min"))
    predictions = gapless.predict(rows, long=True)
    assert (predictions.time.isna().all(), list(predictions.status)) == (True, ["ok", "ok"])
    assert list(gapless.predict(rows.assign(u=np.nan)).status) == ["missing values: 'u'"]


def test_a_cell_of_the_wrong_shape_spoils_only_its_sequence(lab):
    rows = [{"k": k, "t": t, "v": t / 2, "u": [t / 4, 1.5]} for k in "ab" for t in range(6)]
    predict = Trained(lab, [windows(max_gap=1)], rows).predict
    expected = predict([{**row, "tags": [{"unread": 1}]} for row in rows])
    for cell, status in [
        ({"u": [1.0]}, "unreadable value: 'u' has 1 value(s), and had 2 in training"),
        ({"u": 1.0}, "unreadable value: 'u' has 1 value(s), and had 2 in training"),
        ({"v": [1, 2]}, "unreadable value: 'v' has 2 value(s), and had 1 in training"),
        ({"v": {"a": 1}}, "unreadable value: \"{'a': 1}\" in 'v' is not a number"),
        ({"u": ["0", "1.5"]}, "ok"),
    ]:
        found = predict([{**rows[0], **cell}, *rows[1:]])
        pd.testing.assert_frame_equal(found, expected.assign(status=[status, "ok"]))
    assert list(predict([{**row, "u": None} for row in rows]).status) == ["missing values: 'u'"] * 2


@pytest.mark.parametrize(("dtype", "exact"), [("float64", 2**53), ("float32", 2**24)])
def test_a_key_that_floats_may_have_rounded_is_refused(lab, tmp_path, dtype, exact):
    rows = table().assign(k=lambda rows: rows.k.map({"a": 5, "b": exact - 1}))
    predict = Trained(lab, [windows()], rows).predict
    pd.testing.assert_frame_equal(predict(rows.astype({"k": dtype})), predict(rows))
    rounded = rows.assign(k=rows.k + 2).astype({"k": dtype})
    rounded.to_parquet(file := tmp_path / "rows.parquet")
    cells = [{**rounded.iloc[row], "k": rounded.k[row]} for row in rounded.index]
    mixed = [[{**cells[0], "k": other}, *cells[1:]] for other in ("5", 2**60 + 1)]
    for given in (rounded, file, *mixed):
        with pytest.raises(tfxs.DataError, match="the key 'k' is given as floats"):
            predict(given)


def events(**options):
    return tfxs.Regridder, {**PLACE, "step": "1h", "aggregate": "sum", "min_coverage": 0, **options}


@pytest.mark.parametrize("max_fill", [2, 10**6])
def test_an_event_in_the_future_is_flagged_and_changes_no_prediction(lab, max_fill):
    predict, rows = Trained(lab, [events(max_fill=max_fill), windows()], table()).predict, table()
    expected = predict(rows).assign(status=["ok", "a row lies in the future"])
    assert set(expected.window_end) == {START + 10 * HOUR}  # The newest step is not over.
    for hours, now in itertools.product((15, 300_000), (None, START + 11 * HOUR)):
        early = rows[-1:].assign(t=pd.Timestamp.now("UTC") + hours * HOUR)
        pd.testing.assert_frame_equal(predict(pd.concat([rows, early]), now=now), expected)
        assert list(predict(early, now=now).status) == ["a row lies in the future"]

    then = predict(rows, now=START + 7.5 * HOUR)
    assert set(then.window_end) == {START + 6 * HOUR}
    assert set(then.status) == {"a row lies in the future"}


def test_an_event_in_the_future_is_an_error_where_no_line_could_name_it(lab):
    rows, roles = table(), {"v": "static", "y": "answer"}
    predict = Trained(
        lab, [events(aggregate={"v": "sum", "y": "max"}, max_fill=2)], rows, roles=roles
    ).predict
    assert len(predict(rows)) == 22
    with pytest.raises(tfxs.DataError, match="a row lies in the future"):
        predict(pd.concat([rows, rows[-1:].assign(t=pd.Timestamp("2200-01-01T00:00Z"))]))


@pytest.mark.parametrize("added", [(3e38, 3e38), (np.inf, -np.inf)])
def test_a_sum_that_is_no_finite_number_is_its_sequences_status(lab, added):
    predict, rows = Trained(lab, [events(max_fill=2), windows()], table()).predict, table()
    found = predict(pd.concat([rows, rows.loc[[22, 22]].assign(v=added, u=np.nan)]))
    pd.testing.assert_frame_equal(found[:1], predict(rows)[:1])
    assert found.status[1].startswith("infinite values: 'v'")


def test_a_sequence_has_the_same_line_alone_as_among_others_in_any_order(trained):
    predict, rows = trained("labelled").predict, table().astype({"t": str})
    rows.loc[rows.k == "a", "t"] = ["soon", "later"] * 6
    together = predict(rows)
    assert list(together.status) == ["unreadable value: 'later' in 't' is not a clear time", "ok"]
    for alone in (rows[:12], rows[11::-1]):
        pd.testing.assert_frame_equal(predict(alone), together[:1])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.rename(columns={"u": "U"}), {}, "no column 'u'. The model needs.*'u'"),
        (lambda rows: rows[:0], {}, "the table has no rows"),
        (lambda rows: rows, {"max_age": "2 days"}, "with no space, one of the units"),
        (lambda rows: rows, {"max_age": "-1d"}, "should not be negative"),
        (lambda rows: rows, {"max_age": -HOUR}, "should not be negative"),
        (lambda rows: rows.to_dict(), {}, "should be a path, a DataFrame, an Arrow table or a"),
        (lambda rows: [], {}, "the table has no rows"),
        (lambda rows: rows.to_numpy().tolist(), {}, "row 1 should hold values by column"),
        (lambda rows: [{"k": "\ud800"}], {}, "'k' holds .*, which is no text"),
        (lambda rows: rows, {"now": "2024-01-01"}, "only with max_age"),
        (lambda rows: rows, {"max_age": 5}, 'pass a duration such as "1h"'),
        (lambda rows: rows, {"max_age": "1h", "now": "soon"}, "should be a time"),
        (lambda rows: rows, {"long": True}, "the long form is for forecasts"),
    ],
)
def test_a_mistake_is_an_error_that_names_it(trained, change, options, message):
    with pytest.raises(tfxs.Error, match=message):
        trained("labelled").predict(change(table()), **options)


LEAK = """
def filter_map_fn(windows):
    return {**windows, "u": windows["u"] + windows["future_v"][:, :1]}, True
"""
DOUBLE = """
def filter_map_fn(windows):
    return {**windows, "u": windows["u"] * 2}, True
"""


def test_an_input_made_from_a_label_is_refused(lab, tmp_path):
    (tmp_path / "leak.py").write_text(LEAK)
    steps = [windows(), (tfxs.FilterMapper, {"module_file": tmp_path / "leak.py"})]
    with pytest.raises(tfxs.DataError, match=r"input 'u' from labels.*known_future"):
        Trained(lab, steps, table(), roles={"u": "history"}).predict(table())


@pytest.mark.parametrize("option", ["module_file", "fn"])
def test_the_filter_is_as_it_was_in_training(lab, tmp_path, monkeypatch, option):
    (module := tmp_path / "edited_later.py").write_text(DOUBLE)
    monkeypatch.syspath_prepend(tmp_path)
    given = {"module_file": module, "fn": "edited_later.filter_map_fn"}[option]
    model = Trained(lab, [windows(), (tfxs.FilterMapper, {option: given})], table())
    expected = model.on_stored_windows(table())["a", START + 9 * HOUR]
    for change in (lambda: module.write_text(DOUBLE.replace("2", "300")), module.unlink):
        change()
        sys.modules.pop("edited_later", None)
        predictions = tfxs.Predictor(model.path).predict(table()[:10])
        np.testing.assert_allclose(values(predictions)[0], expected, rtol=1e-5)


def printed(capfd, *arguments, status=0):
    capfd.readouterr()
    found, shown = main(["predict", *map(str, arguments)]), capfd.readouterr()
    assert found == status, shown
    return list(csv.reader(io.StringIO(shown.out))), shown.err


def test_the_command_prints_text_as_text_and_names_what_is_stale(trained, tmp_path, capfd):
    model = shutil.copytree(trained("plain").path, tmp_path / "data[1]" / "model")
    rows = table(keys=["=1+1", "a\tb", "a\\tb", "-5", "gap", "short"]).drop([58, *range(61, 72)])
    rows.to_csv(path := tmp_path / "data[1]" / "a.csv", index=False)
    (header, *lines), warned = printed(capfd, path, "--model", model)
    assert header == list(trained("plain").predict(rows))
    assert [line[0] for line in lines] == ["-5", "'=1+1", "a\tb", "a\\tb", "gap"]
    assert [line[-1] for line in lines] == ["ok"] * 4 + ["too few rows since the last gap: 1 of 3"]
    assert warned.splitlines() == [
        "Check the prediction for k='gap': too few rows since the last gap: 1 of 3.",
        "No prediction for k='short': too few rows: 1 of 3.",
    ]
    flags = ["--long", "--all", "--max-age", "1h", "--now", "2024-04-01"]
    (header, *lines), warned = printed(capfd, path, "--model", model, *flags)
    assert header == ["k", "window_end", "step", "time", "target", "prediction", "status"]
    assert lines[0][:5] == ["-5", "2024-03-30T14:00:00Z", "1", "2024-03-30T15:00:00Z", "v"]
    assert len(lines) == (4 * 10 + 8) * 4
    assert "k='-5': older than max_age, 1h: the history ended 1d ago." in warned
    assert "pass a CONFIG" in printed(capfd, path, status=2)[1]


def test_a_headerless_file_without_labels_and_a_key_named_as_an_output(lab, tmp_path, capfd):
    def outputs(output, batch):
        return {"class": tf.cast(output[:, 0] > 0, tf.int64)}

    rows = table()[["k", "y", "t", "v"]].assign(t=list(range(12)) * 2)
    options = {"sequence_key": "class", "order_by": "t", "length": 3, "label": "y"}
    steps, names = [(tfxs.SequenceWindower, options)], ["class", "y", "t", "v"]
    model = Trained(lab, steps, rows.to_csv(index=False, header=False), outputs, column_names=names)
    rows.drop(columns="y")[:-2].to_csv(tmp_path / "a.csv", index=False, header=False)
    lines, warned = printed(capfd, tmp_path / "a.csv", "--model", model.path, "--max-age", 1)
    assert lines[0] == ["class", "window_end", "class_", "status"]
    assert [line[:2] for line in lines[1:]] == [["a", "11"], ["b", "9"]]
    assert warned == (
        "Check the prediction for class='b': older than max_age, 1: the history ended 2 ago.\n"
    )


def test_integers_that_were_never_missing_block_only_their_own_sequence(lab, caplog):
    model = Trained(lab, [windows(features=["v", "y"], ties="dedupe")], rows := table())
    predictions = model.predict(pd.concat([rows.assign(y=rows.y.where(rows.k == "a"))] * 2))
    assert list(predictions.status) == ["ok", "missing values: 'y'"]
    assert "dropped 24 duplicate rows" in caplog.text
    assert list(model.predict(rows.assign(y=None)).status) == ["missing values: 'y'"] * 2


def test_a_frame_is_read_by_the_options_of_training(lab, tmp_path):
    wide = pd.DataFrame({"day": "2024-07-01", "hour": range(8), "a": np.arange(8) + 0.5, "b": 2.5})
    reading = {
        "time_columns": {"t": ["day", "hour"]},
        "unpivot": {"names_to": "k", "values_to": "v"},
    }
    model = Trained(lab, [windows(features="v")], wide, timezone="Asia/Tokyo", **reading)
    expected = model.predict(wide)
    assert list(expected.window_end) == [pd.Timestamp("2024-07-01 07:00", tz="Asia/Tokyo")] * 2
    times = pd.date_range("2024-07-01", periods=8, freq="60min", name="t")
    long = wide[["a", "b"]].set_axis(times).melt(var_name="k", value_name="v", ignore_index=False)
    pd.testing.assert_frame_equal(model.predict(long), expected)
    wide.to_csv(tmp_path / "a.csv", index=False)
    pd.testing.assert_frame_equal(model.predict(tmp_path / "a.csv"), expected)


def test_a_model_of_rows_predicts_for_each(lab):
    steps = [(tfxs.BatchNormalizer, {"features": "v", "scope": "batch"})]
    rows = table()[["v", "y"]]
    model = Trained(lab, steps, rows, roles={"y": "answer"})
    raw = lab.tables(rows.to_csv(index=False)).records("rows")
    expected = model.signature(examples=tf.constant(raw))["prediction"]
    predictions = model.predict(rows[["v"]])
    np.testing.assert_allclose(sorted(predictions.prediction), np.sort(expected[:, 0]), rtol=1e-5)


def test_a_model_without_a_recipe_uses_the_one_kept_at_the_push(trained, tmp_path, capfd):
    model, config = trained("padded"), tmp_path / "a.yaml"
    config.write_text(
        "{name: a, data: {input_base: a.csv}, task: {type: forecast, target: v}, windows: "
        "{order_by: t, length: 99, targets: v, horizon: 2, split_at: {eval: -1h}}}"
    )
    bare = shutil.copytree(model.path, tmp_path / "serving" / "1")
    shutil.rmtree(bare / "assets.extra")
    assert read_recipe(str(bare)) is None
    with pytest.raises(tfxs.DataError, match="this model has no recipe"):
        tfxs.Predictor(bare)
    examples = model.results(table())[-1].examples.uri
    Workspace(config, load_config(config), tmp_path).remember_push(bare, examples)
    table().to_csv(tmp_path / "a.csv", index=False)
    (_, *lines), _ = printed(capfd, config, tmp_path / "a.csv", "--output-dir", tmp_path, "--long")
    expected = model.predict(table(), long=True).prediction
    np.testing.assert_allclose([float(line[-2]) for line in lines], expected, rtol=1e-6)


def test_a_customer_who_has_stopped_is_served_the_quiet_days_since(lab):
    hours = {"a": [0, 1, 4], "b": [0, 2, 3, 7, 12]}
    rows = pd.DataFrame([(k, START + HOUR * h, 2.5) for k in hours for h in hours[k]])
    rows.columns = ["k", "t", "v"]
    grid = {**PLACE, "step": "1h", "max_fill": 50, "aggregate": "sum"}
    model = Trained(lab, [(tfxs.Regridder, grid), windows(features="v")], rows)
    assert model.predict(rows).window_end.tolist() == [START + HOUR * 11] * 2
    stored = model.on_stored_windows(rows)["a", START + HOUR * 9]
    found = model.predict(rows[rows.k == "a"], now=START + HOUR * 10)
    assert found.window_end.tolist() == [START + HOUR * 9]
    np.testing.assert_allclose(values(found)[0], stored, atol=1e-6)
