"""What a whole run says of its model, checked with pandas."""

import html
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow_model_analysis as tfma

from tests.support.evaluation import CONFIG, SMALL, meters, same_error
from tests.support.machines import newest, run_here
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline._src.cli.run import say_results


def changed(config, **sections):
    return config | {name: config.get(name, {}) | values for name, values in sections.items()}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meters")
    config = meters(folder)
    return config, folder / "out", run_here(config, folder / "out")


def errors(folder, split, version=min):
    """Returns the pushed model's and the baseline's error for each window and step."""
    uri, model = newest(folder, "SequenceWindower/examples"), version(folder.glob("serving/*"))
    (table,) = examples_folder.read_tables(examples_folder.find_split(str(uri), split))
    forecasts = LoadedModel(str(model)).predict(table)["forecast"].tolist()
    return pd.DataFrame(
        (class_name(w["meter"][0]), step, abs(f[step] - truth), abs(w["load"][-1] - truth))
        for w, f in zip(table.to_dicts(), forecasts, strict=True)
        for step, truth in enumerate(w["future_load"])
    ).set_axis(["meter", "step", "value", "baseline"], axis=1)


def pair(metric):
    return [same_error(metric["value"]), pytest.approx(metric["baseline"], rel=1e-4)]


def test_errors_by_split_step_and_sequence_are_those_of_the_pushed_model(first):
    _, folder, report = first
    for split, metrics in (("eval", "metrics"), ("test", "test_metrics")):
        found = errors(folder, split)
        assert report[f"{split}_examples"] == len(found) / 3
        assert found[["value", "baseline"]].mean().tolist() == pair(report[metrics]["mae"])
    found = errors(folder, "eval")
    by_step, by_meter = (
        found.groupby(by)[["value", "baseline"]].mean() for by in ("step", "meter")
    )
    assert by_step.to_numpy().tolist() == [pair(step["mae"]) for step in report["by_step"]]
    ranked = (by_meter["value"] / by_meter["baseline"]).sort_values(ascending=False).index
    worst = report["sequences"]["worst"]
    assert [one["sequence"] for one in worst] == [f"meter={name!r}" for name in ranked]
    assert by_meter.loc[ranked].to_numpy().tolist() == [pair(s["metrics"]["mae"]) for s in worst]
    result = tfma.load_eval_result(
        str(newest(folder, "Evaluator/evaluation")), model_name="candidate"
    )
    assert set(result.get_slice_names()) == {(), *((("meter", name),) for name in ranked)}


def test_a_small_series_that_the_model_gets_wrong_is_named(first, capsys):
    _, folder, report = first
    assert (report["blessed"], report["sequences"]["worse_than_baseline"]) == (True, 1)
    say_results(report)
    shown = capsys.readouterr().out
    assert "worse than the baseline on 1 of 3 sequences" in shown
    assert (SMALL in shown, "north" in shown, "test windows" in shown) == (True, False, True)
    page = (newest(folder, "RunReport/report") / "report.html").read_text()
    assert f"load of meter='{SMALL}'" in html.unescape(page)
    for expected in ("worse than the baseline on 1 of 3", "load (kW)", "time (UTC)", "2024-Jan"):
        assert expected in page
    assert "<b>small" not in page


def test_the_terminal_gives_each_of_several_targets_its_own_error(first, capsys):
    report = first[2]
    price = {"mae": {"value": 0.25, "baseline": 0.5}, "baseline_is": "repeating the last season"}
    say_results(report)
    assert "eval mae of" not in capsys.readouterr().out
    say_results(report | {"by_target": report["by_target"] | {"price": price}})
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "price 0.25 0.5 (repeating the last season)" in lines


@pytest.mark.extended
def test_a_worse_model_is_not_pushed_over_a_better_one(first):
    config, folder, better = first
    (version,) = (path.name for path in folder.glob("serving/*"))
    worse = run_here(changed(config, model={"steps": 15}), folder)
    error = worse["metrics"]["relative_mae"]
    assert error["previous"] == same_error(better["metrics"]["relative_mae"]["value"])
    assert error["previous"] < error["value"] < error["baseline"]
    assert (worse["blessed"], worse["previous"]["version"]) == (False, version)
    assert better["metrics"]["relative_mae"]["needs"] == "reliably better than the baseline"
    assert error["needs"].endswith("baseline and no worse than the last pushed model")
    assert worse["falls_short"] == [
        "Its relative mae is worse than the last pushed model's. "
        "To push it all the same, set task.must_beat_previous to false."
    ]
    assert [path.name for path in folder.glob("serving/*")] == [version]


@pytest.fixture(scope="module")
def many(first, tmp_path_factory):
    """A run on other windows, of 500 sequences, that finds the first run's model pushed."""
    folder, random = tmp_path_factory.mktemp("many"), np.random.default_rng(0)
    rows = pd.DataFrame({"meter": np.arange(3000) // 6, "when": np.arange(3000) % 6})
    rows.assign(load=random.normal(size=3000)).to_csv(folder / "many.csv", index=False)
    shutil.copytree(first[1] / "serving", folder / "out" / "serving")
    windows = {"length": 2, "horizon": 1, "split_at": {"eval": 4}}
    config = changed(CONFIG, data={"input_base": str(folder / "many.csv")}, windows=windows)
    return folder / "out", run_here(config, folder / "out")


@pytest.mark.extended
def test_the_report_names_only_the_worst_of_many_sequences(many):
    folder, sequences = many[0], many[1]["sequences"]
    found = errors(folder, "eval", max).groupby("meter")[["value", "baseline"]].sum()
    ratios = found["value"] / found["baseline"]
    assert (sequences["count"], sequences["worse_than_baseline"]) == (500, (ratios > 1).sum())
    named = [one["sequence"] for one in sequences["worst"]]
    assert named == [f"meter={meter}" for meter in ratios.nlargest(10).index]


@pytest.mark.extended
def test_a_model_for_other_windows_is_not_compared(many, capsys):
    report = many[1]
    assert (report["blessed"], "previous" in report["metrics"]["mae"]) == (True, False)
    say_results(report)
    assert "was not compared:\n  the windows do not fit the model" in capsys.readouterr().out


def unchanged(features):
    return features, True


@pytest.mark.extended
def test_labels_of_yes_and_no_train(tmp_path):
    windows = {
        "targets": [],
        "label": "alarm",
        "horizon": 1,
        "calendar": "hour",
        "split_at": {"eval": "2024-01-07", "test": "2024-01-10"},
    }
    config = changed(
        meters(tmp_path),
        windows={**windows, "missing_targets": "keep"},
        filter={"fn": f"{__name__}.unchanged"},
        model={"type": "conv"},
    )
    task = {"type": "binary", "positive": "yes", "confidence": 0.5}  # It sees only two evenings.
    report = run_here({**config, "task": task}, tmp_path / "out")
    assert report["confusion"]["yes"] == {"yes": 24, "not yes": 0}
    # The test split has no positives, and a day without labels. That stops and steers nothing.
    assert report["test_examples"] == 3 * 48
    assert (report["blessed"], report["test_metrics"]["recall"]["value"]) == (True, 0)
