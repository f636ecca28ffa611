"""The worked example of continuous training does what its page says."""

import re
import runpy

import pytest

from tests.support import ROOT
from tests.support.lab import bag, parse, read_records


def daily_windows(folder, node):
    runs = sorted((folder / "out" / node / "examples").iterdir(), key=lambda run: int(run.name))
    return [[parse(r) for file in read_records(run / "Split-*") for r in file] for run in runs]


@pytest.mark.extended
def test_daily_spans_with_a_resolver_a_late_row_and_a_corrected_row(tmp_path, capsys, lab):
    runpy.run_path(str(ROOT / "examples" / "daily_spans.py"))["main"](tmp_path)
    page = (ROOT / "docs/guides/continuous-training.md").read_text()
    assert capsys.readouterr().out.splitlines() == re.findall(r"^day \d.*", page, re.MULTILINE)

    tables = {f"{d}.csv": (tmp_path / f"data/span-{d}/readings.csv").read_text() for d in (1, 2)}
    shape = {"length": 3, "targets": "load", "horizon": 1, "max_gap": "1h"}
    at_once = lab.window(lab.tables(tables), sequence_key="device", order_by="time", **shape)
    first, second, third = daily_windows(tmp_path, "SequenceWindower")
    assert bag(first + second) == bag(at_once.rows(*at_once.splits))
    assert sum(9.5 in window["load"] + window["future_load"] for window in third) == 4

    scaled = [window for day in daily_windows(tmp_path, "BatchNormalizer") for window in day]
    assert len(scaled) == 17 + 28 + 28
    assert len({(*window["load_center"], *window["load_scale"]) for window in scaled}) == 1
