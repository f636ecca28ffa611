"""What a user waits for: `init`, a whole forecast run, and the same run from the cache."""

import dataclasses
import json
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import yaml

from benchmarks.measure import Figures, memory_of, memory_readings

ROWS = 420_768  # Four years of hours at 12 stations.
INIT_ROWS = 17_000
_STATIONS = 12
_READINGS = ["load", "temp", "humid", "wind", "pressure", "ozone", "dust"]
_MOST_SECONDS = 3600


@dataclasses.dataclass(frozen=True)
class FreshRun:
    cost: Figures
    disk_bytes: int
    mae: float

    def __str__(self):
        return f"{self.cost}, {self.disk_bytes / 1e6:,.0f} MB written, MAE {self.mae:.3f}"


def write_table(path, rows=ROWS, seed=0):
    """Hourly readings, each with a daily cycle, a trend, a slow drift and noise."""
    random = np.random.default_rng(seed)
    hours = np.arange(rows // _STATIONS + 1)
    times = pd.Timestamp("2013-03-01") + pd.to_timedelta(hours, "h")
    stations = []
    for station in range(_STATIONS):
        columns = {"station": f"site-{station:02}", "time": times}
        for name in _READINGS:
            level, swing, phase, slope = random.uniform([30, 4, 0, -3e-4], [70, 10, 24, 3e-4])
            cycle = swing * np.sin(2 * np.pi * (hours + phase) / 24)
            drift = pd.Series(random.normal(0, 30, len(hours))).ewm(alpha=0.02, adjust=False).mean()
            noise = random.normal(0, 1, len(hours))
            columns[name] = (level + cycle + slope * hours + drift + noise).round(1)
        share = rows // _STATIONS + (station < rows % _STATIONS)
        stations.append(pd.DataFrame(columns).head(share))
    pd.concat(stations).to_csv(path, index=False)


def write_config(folder, rows=ROWS):
    """The table, and beside it a config that forecasts a day from four with the default model."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "readings.csv", rows)
    eval_from = pd.Timestamp("2013-03-01") + pd.Timedelta(hours=rows // _STATIONS * 4 // 5)
    config = {
        "name": "readings",
        "data": {"input_base": "readings.csv"},
        "windows": {
            "sequence_key": "station",
            "order_by": "time",
            "max_gap": "1h",
            "length": 96,
            "horizon": 24,
            "shift": 1,
            "features": _READINGS,
            "targets": _READINGS[:1],
            "split_at": {"eval": eval_from.isoformat()},
        },
        "normalize": {"features": list(_READINGS)},
        "task": {"type": "forecast", "target": _READINGS[0]},
    }
    path = folder / "readings.yaml"
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def fresh_run(command, config, output):
    """A run of `config` into `output`, which is emptied first."""
    output = Path(output)
    shutil.rmtree(output, ignore_errors=True)
    cost, _ = measured(*command, "run", config, "--output-dir", output)
    mae = json.loads((output / "report.json").read_text())["metrics"]["mae"]
    return FreshRun(cost, bytes_under(output), mae["value"])


def bytes_under(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def cached_run(command, config, output):
    """The run that `fresh_run` has made, once more."""
    cost, shown = measured(*command, "run", config, "--output-dir", output)
    steps = [line for line in shown.splitlines() if line.startswith("[")]
    if not steps or not all(line.endswith("cached") for line in steps):
        raise RuntimeError(f"not every step came from the cache:\n{shown}")
    return cost


def init(command, folder, rows=INIT_ROWS):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    table, config = folder / "few.csv", folder / "few.yaml"
    write_table(table, rows)
    config.unlink(missing_ok=True)
    return measured(*command, "init", table, "--output", config)[0]


def measured(*command):
    """What a command that must succeed costs, with all its processes' memory; and its output."""
    others = set(psutil.Process().children(recursive=True))

    def memory():
        return memory_of(set(psutil.Process().children(recursive=True)) - others)

    with memory_readings(memory) as readings:
        wall, cpu = time.perf_counter(), _cpu_of_children()
        shown = subprocess.check_output(
            command, text=True, env={**os.environ, "NO_GCE_CHECK": "true"}, timeout=_MOST_SECONDS
        )
        wall, cpu = time.perf_counter() - wall, _cpu_of_children() - cpu
    return Figures(wall, cpu, max(readings) / 1e9), shown


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
