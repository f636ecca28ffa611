"""How often `init` and `run` bless a model, on tables with and without anything to learn."""

import concurrent.futures
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

SEEDS = 20
_SECONDS_FOR_A_COMMAND = 900


def labels(random, strength):
    """3,000 hours of three inputs. The first moves the next hour's log odds by `strength`."""
    inputs = random.normal(size=(3000, 3))
    odds = np.exp(strength * np.roll(inputs[:, 0], 1) - 0.85)
    rows = pd.DataFrame(inputs, columns=["a", "b", "c"])
    rows["time"] = pd.date_range("2020", periods=3000, freq="60min")
    rows["label"] = np.int64(random.random(3000) < odds / (1 + odds))
    return rows, ["--label=label"]


def walks(random):
    """Three series of 400 days."""
    days = pd.date_range("2020", periods=400)
    series = {name: 100 + random.normal(size=400).cumsum() for name in ("a", "b", "c")}
    rows = pd.DataFrame({"time": days, **series}).melt("time", var_name="series")
    return rows, ["--horizon=7"]


CASES = {
    "random labels": lambda random: labels(random, 0),
    "a weak signal": lambda random: labels(random, 0.5),
    "random walks": walks,
}


def report_of(case, seed):
    rows, flags = CASES[case](np.random.default_rng(1000 + seed))
    program = Path(sys.executable).with_name("tfx-sequences")
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(Path(folder, "rows.csv"), index=False)
        for command in (["init", "rows.csv", *flags], ["run", "rows.yaml"]):
            quietly = {"stdout": subprocess.DEVNULL, "timeout": _SECONDS_FOR_A_COMMAND}
            subprocess.run([program, *command], cwd=folder, check=False, **quietly)
        return json.loads(Path(folder, "output/rows/report.json").read_text())


def counts(case):
    """Returns for how many seeds the model was blessed, and for how many the baseline has won."""
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        reports = list(pool.map(report_of, [case] * SEEDS, range(SEEDS)))
    return [sum(bool(report[key]) for report in reports) for key in ("blessed", "baseline_won")]
