"""Chooses a backtest's boundaries, and gathers the reports of its folds into one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfx_sequences._src.errors import DataError, OptionError
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.window import END
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.report import charts, document
from tfx_sequences._src.time.times import format_times, parse_times
from tfx_sequences._src.time.zones import SECOND
from tfx_sequences.pipeline._src.config.config import Config
from tfx_sequences.pipeline._src.config.scoring import eval_rows, rows_in_horizon, seconds_in
from tfx_sequences.pipeline._src.counting import scan_features

MAX_FOLDS = 50
_TESTED_SHARE, _MOST_TESTED_SHARE = 0.25, 0.6
_LEAST_WIN = 1e-5  # A served baseline differs from the Evaluator's by its rounding.


def check_backtest(config: Config, folds: int) -> None:
    if not 1 <= folds <= MAX_FOLDS:
        raise OptionError(f"--folds should be between 1 and {MAX_FOLDS}, not {folds}.")
    if not config.windows.split_at or config.windows.split_each_sequence:
        raise OptionError(
            "a backtest moves one boundary through time, so it needs windows.split_at, without "
            "split_each_sequence. For unseen figures with other splits, add a test split."
        )


def boundaries(config: Config, windows_uri: str, folds: int) -> list[dict[str, Any]]:
    """Returns each fold's `split_at`. Together they test on the newest quarter of the times.

    Args:
        windows_uri: the config's windows, made without splits.
    """

    def distinct(windows: Any) -> np.ndarray:
        ends = windows[END]
        return np.unique(parse_times(ends.values) if ends.kind == "text" else ends.numpy())

    files = [file for some in examples_folder.find_splits(windows_uri).values() for file in some]
    times, o = (
        np.unique(np.concatenate(list(scan_features(files, [END], distinct)))),
        config.windows,
    )
    has_dates = (read_recipe(windows_uri) or StoredRecipe()).features[END].type == "text"
    horizon = rows_in_horizon(times / SECOND, o.horizon_rows, seconds_in(o.horizon))
    # The rows of the last horizon end no window, and those of the first history neither.
    rows = len(times) + o.lead + horizon
    tested = max(round(_TESTED_SHARE * rows / folds), o.lead + horizon + 1)
    starts = [rows - fold * tested for fold in range(folds, 0, -1)]
    eval_starts = [start - eval_rows(start + o.length, horizon) for start in starts]
    if starts[0] < (1 - _MOST_TESTED_SHARE) * rows or eval_starts[0] <= o.lead + horizon:
        raise DataError(
            f"the windows end at {len(times):,} different times, which is too few for {folds:,} "
            f"folds of {tested:,} rows each. Pass fewer --folds, or shorten the length or horizon."
        )

    def at(place: int) -> Any:
        time = times[place : place + 1]
        return format_times(time)[0].as_py() if has_dates else time.item()

    return [
        {"eval": at(before), "test": at(start), **({"later": at(stop)} if stop else {})}
        for before, start, stop in zip(eval_starts, starts, [*starts[1:], None], strict=True)
    ]


def describe_fold(split_at: Mapping[str, Any], run: Mapping[str, Any]) -> dict[str, Any]:
    """Takes what a backtest shows from the report of one fold's run."""
    if not run["test_metrics"]:
        raise DataError(f"the fold from {split_at['test']} has no window with a label to test on.")
    name, first = next(iter(run["test_metrics"].items()))
    margin = (first["value"] - first["baseline"]) if None not in first.values() else 0
    verdict = "blessed" if run["blessed"] else "not blessed"
    return {
        "split_at": dict(split_at),
        "test_from": str(split_at["test"]).removesuffix("T00:00:00Z"),
        "windows": run["test_examples"],
        "metrics": run["test_metrics"],
        "beats_baseline": (-margin if name.endswith("mae") else margin) > _LEAST_WIN,
        "verdict": "the baseline won" if run["baseline_won"] else verdict,
    }


def backtest_report(config: Config, folds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    first = config.task.metrics[0]
    wins = sum(fold["beats_baseline"] for fold in folds)
    firsts = [fold["metrics"][first] for fold in folds]
    model, baseline = (
        np.mean(np.array([one[part] for one in firsts], float)) for part in ("value", "baseline")
    )
    summary = (
        f"On unseen windows, the model beats the baseline in {wins} of {len(folds)} folds. Its "
        f"mean {first.replace('_', ' ')} is {model:.3g}, and the baseline's is {baseline:.3g}."
    )
    return document.new_report(
        "Backtest",
        name=f"Backtest of {config.name}",
        unit=config.task.unit,
        summary=summary,
        baseline_is=list(dict.fromkeys(one["baseline_is"] for one in firsts)),
        folds=list(folds),
        charts=[_chart(config, folds, name) for name in config.task.metrics[:2]],
    )


def _chart(config: Config, folds: Sequence[Mapping[str, Any]], name: str) -> dict[str, Any]:
    series = {
        who: np.array([fold["metrics"][name][part] for fold in folds], float)
        for who, part in (("model", "value"), ("baseline", "baseline"))
    }
    label = document.label(name)
    unit = config.task.unit if name in ("mae", "rmse") else None
    x = dict.fromkeys(series, range(1, len(folds) + 1))
    return charts.lines(
        f"{label}, by fold", series, x=x, axes=("fold", charts.with_unit(label, unit))
    )
