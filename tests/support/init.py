"""Tables for `init`, and the windows of the config that it writes."""

import functools
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.tables.discovery import find_tables
from tfx_sequences._src.transforms.read import TableReading
from tfx_sequences._src.transforms.regrid.operation import Regridding
from tfx_sequences._src.transforms.window.operation import Windowing
from tfx_sequences.pipeline import load_config
from tfx_sequences.pipeline._src.config.config import section

HOURS = pd.date_range("2024-03-01", periods=120, freq="60min")
DAYS = pd.date_range("2021-01-01", periods=90)


def wave(count, level=0):
    return (level + np.sin(np.arange(count)) + 2).round(2)


def frame(times=HOURS, level=0, **columns):
    return pd.DataFrame({"when": times, "value": wave(len(times), level), **columns})


def save(table, path="t.csv", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, **{"index": False, **options})
    return path


def windows_of(values, runs, length):
    """Returns each run's windows, as pandas and NumPy make them."""
    groups = pd.Series(np.asarray(values, float)).groupby(np.asarray(runs))
    long_enough = [run.to_numpy() for _, run in groups if len(run) >= length]
    return np.concatenate([sliding_window_view(run, length) for run in long_enough])


def assert_windows(found, table, key=None, feature="value", length=3):
    expected = windows_of(table[feature], table[key] if key else np.zeros(len(table)), length)
    np.testing.assert_allclose(found.histories(length, feature), expected, rtol=1e-6)


class WrittenConfig:
    def __init__(self, shown):
        self.shown, self.config = shown, load_config("out.yaml")
        self.key, self.step = list(self.config.windows.sequence_key), self.config.windows.max_gap

    @functools.cached_property
    def rows(self):
        """The blocks that SequenceWindower gets."""
        data = self.config.data
        files, _ = find_tables(data.input_base, "rows", file_pattern=data.file_pattern)
        reading = TableReading(data)
        blocks = run_in_memory(reading, reading.read(files)).blocks
        if self.config.regrid:
            blocks = run_in_memory(Regridding(self.config.regrid), blocks).blocks
        return blocks

    @functools.cached_property
    def windows(self):
        """The run of SequenceWindower with the config's own options."""
        return run_in_memory(Windowing(self.config.windows), self.rows)

    def histories(self, length, feature="value"):
        """Returns every window of this length, without targets, labels or splits."""
        kept = ("sequence_key", "order_by", "max_gap", "timezone", "ties", "missing", "features")
        options = {k: v for k, v in section(self.config.windows).items() if k in kept}
        windowing = Windowing(WindowOptions.parse({**options, "length": length}))
        blocks = run_in_memory(windowing, self.rows).blocks
        windows = [window for block in blocks for window in block.to_dicts()]
        windows.sort(key=lambda window: [window[name] for name in (*self.key, "window_end")])
        return np.array([window[feature] for window in windows])


@pytest.fixture
def init(cli):
    """Runs `init`, and checks that its config runs and gives the windows that were printed."""

    def run(*arguments):
        Path("out.yaml").unlink(missing_ok=True)
        written = WrittenConfig(cli("init", *arguments, "--output", "out.yaml"))
        made = written.windows.report(["rows"])["rows_out"]
        assert f"train {made['train']:,}, eval {made['eval']:,} " in written.shown
        return written

    return run


@pytest.fixture
def refusal(cli):
    def run(*arguments):
        message = cli("init", *arguments, "--output", "refused.yaml", status=2)
        assert not Path("refused.yaml").exists()
        return message

    return run


def advised(message, before):
    """Returns the flags that follow some words in a message."""
    return shlex.split(re.search(rf"{before} (--.*?)(?: \(| to combine|[.;] |\.$)", message)[1])
