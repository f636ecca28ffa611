"""From a DataFrame to a model, and on: a repeated run, new rows, and a backtest."""

import html
import json

import numpy as np
import pandas as pd
import pytest
import yaml

import tfx_sequences as tfxs
from tests.support.cli import in_this_process
from tests.support.forking import forked_group
from tests.support.machines import newest, run_here
from tfx_sequences import pipeline
from tfx_sequences.pipeline._src.training_record import read_record

DAYS = pd.date_range("2023-01-02", periods=420, name="day")
KNOWN = 300  # The days that there are at first.
SHOPS = {"<b>north": 10, "south": 1000, **{f"kiosk {n}": 1 for n in range(4)}}


def sales():
    random, week = np.random.default_rng(0), np.resize([4, 5, 5, 6, 9, 12, 2], len(DAYS))
    parts = [
        pd.DataFrame({"shop": shop, "sales": size * random.normal(week, 0.7)}, DAYS)
        for shop, size in SHOPS.items()
    ]
    return pd.concat(parts)


def fit(rows, folder, **arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfx_sequences.pipeline._src.cli.run.guarded", forked_group)
        patch.setattr("tfx_sequences.pipeline._src.init.proposal._FEWEST_STEPS", 200)
        return pipeline.fit(rows, output_dir=folder, **arguments)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    rows = sales()
    return fit(rows[rows.index < DAYS[KNOWN]], tmp_path_factory.mktemp("fit"), horizon="1w")


def run_again(fitted, status=0, **model):
    config = yaml.safe_load((fitted.folder / "config.yaml").read_text())
    config["model"].update(model)
    (fitted.folder / "again.yaml").write_text(yaml.safe_dump(config))
    done = in_this_process(
        "run", "again.yaml", "--output-dir", ".", cwd=fitted.folder, status=status
    )
    return done.stdout, json.loads((fitted.folder / "report.json").read_text())


@pytest.mark.extended
def test_fit_gives_metrics_a_report_and_a_predictor_of_the_refitted_model(fitted):
    assert (fitted.blessed, fitted.report["refitted"]) == (True, True)
    assert fitted.metrics.baseline_is["mae"] == "repeating the last season"
    page = html.unescape(fitted._repr_html_())
    assert ("trained again on train and eval" in page, "<b>north" in page) == (True, False)
    rows = sales()
    known, truth = rows[rows.index < DAYS[KNOWN]], rows.loc[DAYS[KNOWN : KNOWN + 7]]
    found = fitted.predictor.predict(known, long=True)
    assert set(found.status) == {"ok"}
    truth = truth.sort_values(["shop", "day"]).sales.to_numpy()
    assert np.mean(abs(found.forecast / truth - 1)) < 0.25
    assert fitted.predictor.predict(known.head(3)).status[0].startswith("too few rows")
    evaluated = tfxs.Predictor(newest(fitted.folder, "Trainer/model")).predict(known, long=True)
    assert not np.allclose(found.forecast, evaluated.forecast, rtol=1e-4)


@pytest.mark.extended
def test_a_repeated_run_is_cached_and_a_much_worse_model_is_not_pushed(fitted):
    shown, _ = run_again(fitted)
    assert shown.count(" cached\n") == 14
    _, report = run_again(fitted, status=1, type="linear", steps=1)
    assert report["previous"]["value"] == fitted.metrics.value["relative_mae"]
    assert "worse than the last pushed" in " ".join(report["falls_short"])
    assert len(list(fitted.folder.glob("serving/*"))) == 1


@pytest.mark.extended
def test_new_rows_are_learnt_and_compared_where_the_last_model_has_not_seen_them(fitted):
    rows = sales().reset_index()
    rows[rows.day < DAYS[KNOWN + 9]].to_parquet(fitted.folder / "rows.parquet")
    shown, report = run_again(fitted)
    # Nine new days hold three horizons of seven, in each shop.
    assert (report["previous"]["windows"], "previous" in report["metrics"]["mae"]) == (18, False)
    assert "has learnt from all but 18 eval windows" in shown
    learnt = read_record(str(max(fitted.folder.glob("serving/*")))).refit.learnt_until
    assert list(learnt.values()) == [DAYS[KNOWN + 1].timestamp()] * len(SHOPS)


@pytest.mark.extended
def test_a_backtest_tests_each_fold_on_rows_that_follow_its_training(fitted, tmp_path):
    config = yaml.safe_load((fitted.folder / "config.yaml").read_text())
    config["model"] = {"type": "linear", "steps": 300, "learning_rate": 0.02}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
    rows = sales().reset_index()
    rows.to_parquet(tmp_path / "rows.parquet")
    shown = in_this_process("backtest", "c.yaml", "--folds", 2, cwd=tmp_path).stdout
    folder = tmp_path / "output/fit/backtest"
    report = json.loads((folder / "report.json").read_text())
    starts = [pd.Timestamp(fold["test_from"]) for fold in report["folds"]]
    wide = rows.pivot(index="day", columns="shop", values="sales")
    errors = (wide - wide.shift(7)).abs().mean(axis=1)
    stops = [*starts[1:], DAYS[-1] + pd.Timedelta("1d")]
    for fold, start, stop in zip(report["folds"], starts, stops, strict=True):
        by_window = (
            errors[(errors.index >= start) & (errors.index < stop)].rolling(7).mean().dropna()
        )
        assert fold["windows"] == len(SHOPS) * len(by_window)
        assert fold["metrics"]["mae"]["baseline"] == pytest.approx(by_window.mean(), rel=1e-5)
        assert fold["test_from"] in shown
    assert report["summary"] in html.unescape((folder / "report.html").read_text())
    assert not list(tmp_path.glob("output/**/serving"))
    refusal = in_this_process("backtest", "c.yaml", "--folds", 40, cwd=tmp_path, status=2).stderr
    assert "Pass fewer --folds" in refusal


@pytest.mark.extended
@pytest.mark.parametrize("weight", [None, "weight"])
def test_a_refitted_classifier_corrects_for_the_classes_of_both_splits(tmp_path, weight):
    random = np.random.default_rng(0)
    cause = random.normal(size=3000)
    labels = np.where(np.roll(cause, 1) + random.normal(size=3000) > 2, "fault", "fine")
    pd.DataFrame({"t": range(3000), "x": cause, "y": labels}).to_csv(
        tmp_path / "t.csv", index=False
    )
    config = {
        "name": "faults",
        "data": {"input_base": str(tmp_path / "t.csv")},
        "windows": {"order_by": "t", "length": 2, "horizon": 1, "label": "y"},
        "resample": {"label": "label", "weight_feature": weight},
        "task": {"type": "binary", "positive": "fault", "refit": True},
        "model": {"type": "linear", "steps": 400, "learning_rate": 0.05},
    }
    config["windows"]["split_at"] = {"eval": 1000}
    assert run_here(config, tmp_path / "out")["refitted"]
    found = tfxs.Predictor(tmp_path / "out/serving").predict(tmp_path / "t.csv", all_windows=True)
    corrected = found.get("corrected_probability", found.probability)
    assert corrected.mean() == pytest.approx(np.mean(labels == "fault"), rel=0.15)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([1, 2], {}, "should be a DataFrame or a path"),
        (pd.DataFrame({"a": [1, "x"]}), {}, "cannot be stored as a table"),
        (sales(), {"target": "sales", "label": "shop"}, "not both"),
        (sales(), {"absent": "0"}, "absent='0': should be 'zero' or 'unknown'"),
        (sales(), {"target": 1}, "target=1: should be a valid string"),
        (sales(), {"known": "price"}, "With fit, a flag such as --key is the argument key"),
    ],
)
def test_fit_refuses_what_cannot_work(tmp_path, rows, arguments, message):
    with pytest.raises(tfxs.Error, match=message):
        pipeline.fit(rows, output_dir=tmp_path, **arguments)


@pytest.mark.parametrize(
    ("rows", "zone"),
    [
        (sales().tz_localize("Europe/Berlin"), "Europe/Berlin"),
        (sales().to_period("D").rename_axis(None), None),
        (sales().reset_index().set_index("day", drop=False), None),
        (sales().set_index("shop", append=True), None),
    ],
)
def test_fit_takes_frames_as_pandas_users_have_them(tmp_path, monkeypatch, rows, zone):
    monkeypatch.setattr("tfx_sequences.pipeline._src.cli.run.run", lambda _: {"pushed": False})
    pipeline.fit(rows, horizon=pd.Timedelta("14D"), quantiles=0.9, key=None, output_dir=tmp_path)
    config = pipeline.load_config(tmp_path / "config.yaml")
    assert (config.windows.sequence_key, config.windows.horizon) == (("shop",), 14)
    assert (config.data.timezone, config.task.quantiles) == (zone, (0.9,))


@pytest.mark.extended
def test_new_recordings_need_no_label_and_their_columns_must_be_in_order(tmp_path):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 200)
    steps = pd.DataFrame(random.normal(labels[:, None], 0.5, (200, 12))).add_prefix("t")
    predictor = fit(steps.assign(label=labels), tmp_path).predictor
    steps.to_csv(tmp_path / "new.csv", index=False)
    for new in (steps, tmp_path / "new.csv"):
        assert (
            (predictor.predict(new).probability > 0.5) == (labels == np.argmin(np.bincount(labels)))
        ).mean() > 0.95
    with pytest.raises(tfxs.Error, match="out of order"):
        predictor.predict(steps[sorted(steps)])
    with pytest.raises(tfxs.Error, match="'id' would be a step"):
        predictor.predict(steps.assign(id=1))
