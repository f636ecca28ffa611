"""The field's usual long-horizon job: 100 hourly series, a history of 336 and a horizon of 96."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks.whole_run import FreshRun, bytes_under, measured

SERIES, HOURS = 100, 26_304
LENGTH, HORIZON = 336, 96
_START = pd.Timestamp("2012-01-01")
_MOST_HOURS = 10**6  # A longer series has a row for each minute, or it would outlast the calendar.


def write_table(path, series, hours):
    """Each series has a daily and a weekly cycle, a slow drift and noise."""
    random, steps = np.random.default_rng(0), np.arange(hours)
    times = np.datetime_as_string(_START.to_datetime64() + steps * _step(hours), "m")
    with open(path, "w") as file:
        for number in range(series):
            level, daily, weekly, phase = random.uniform([100, 10, 5, 0], [300, 40, 20, 168])
            cycles = daily * np.sin(2 * np.pi * (steps + phase) / 24)
            cycles += weekly * np.sin(2 * np.pi * (steps + phase) / 168)
            drift = pd.Series(random.normal(0, 60, hours)).ewm(alpha=0.01, adjust=False).mean()
            load = (level + cycles + drift + random.normal(0, 7, hours)).round(1)
            rows = pd.DataFrame({"series": f"s{number:03}", "time": times, "load": load})
            rows.to_csv(file, index=False, header=not number)


def _step(hours):
    return np.timedelta64(1, "h" if hours <= _MOST_HOURS else "m")


def write_config(folder, series=SERIES, hours=HOURS, length=LENGTH, **more):
    """A table, and beside it a config that trains `linear` on all but the last fifth."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not (table := folder / f"load-{series}-{hours}.csv").exists():
        write_table(folder / "unfinished", series, hours)
        (folder / "unfinished").rename(table)
    eval_from = _START + hours * 4 // 5 * _step(hours)
    config = {
        "name": "load",
        "data": {"input_base": table.name},
        "windows": {
            "sequence_key": "series",
            "order_by": "time",
            "max_gap": "1h" if hours <= _MOST_HOURS else "1m",
            "length": length,
            "horizon": HORIZON,
            "features": ["load"],
            "targets": ["load"],
            "split_at": {"eval": eval_from.isoformat()},
            **more,
        },
        "normalize": {"features": ["load"]},
        "task": {"type": "forecast", "target": "load"},
        "model": {"type": "linear"},
    }
    path = table.with_name("-".join([table.stem, str(length), *more]) + ".yaml")
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def script_run(config, output):
    """Runs the script on a config's table."""
    table = config.with_name(yaml.safe_load(config.read_text())["data"]["input_base"])
    script = Path(__file__).with_name("long_horizon_script.py")
    cost, shown = measured(sys.executable, script, table, output, str(LENGTH), str(HORIZON))
    return FreshRun(cost, bytes_under(output), float(shown.split()[-1]))


def windows_a_second(examples, batch_size):
    """Times one shuffled epoch of `Recipe.dataset`, from the call to the last batch."""
    import tfx_sequences as tfxs

    recipe, start = tfxs.Recipe.load(examples), time.perf_counter()
    batches = recipe.dataset(f"{examples}/Split-train/*", batch_size)
    return sum(len(labels) for _, labels in batches) / (time.perf_counter() - start)
