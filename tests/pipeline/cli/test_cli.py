"""The commands' arguments, and what `init` and `show` print."""

import io
import os
import re
import subprocess
import sys

import pytest

from tests.support.lab import series
from tests.support.machines import readings
from tfx_sequences.pipeline import load_config
from tfx_sequences.pipeline._src.cli.terminal import say


def test_help_imports_nothing_heavy():
    code = (
        "import atexit, sys; from tfx_sequences.pipeline._src.cli import main;"
        "atexit.register(lambda: print({'tensorflow', 'pydantic', 'numpy'} & set(sys.modules)));"
        "main(['--help'])"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)
    assert "predict" in shown
    assert shown.endswith("set()\n")


def test_init_guesses_key_time_step_and_task(cli, tmp_path):
    (tmp_path / "Pump Data.csv").write_text(readings())
    assert "tfx-sequences run pump-data.yaml" in cli("init", "Pump Data.csv")
    config = load_config(tmp_path / "pump-data.yaml")
    windows = config.windows
    assert (windows.sequence_key, windows.order_by, windows.max_gap) == (("pump",), ("when",), "1h")
    assert (windows.features, windows.label, config.task.type) == (
        ("flow", "Load (%)"),
        "state",
        "multiclass",
    )
    assert "exists already" in cli("init", "Pump Data.csv", status=2)


def test_init_takes_options_and_keeps_odd_names_as_text(cli, tmp_path):
    rows = "".join(f"{t * 5};{t % 7 + 1}.{t + 100}\n" for t in range(99))
    (tmp_path / "a.csv").write_text('step;"no: {x}\n# y"\n' + rows)
    assert "--option KEY=VALUE" in cli("init", "a.csv", status=2)
    cli("init", "a.csv", "--option", "decimal=.", "--output", "configs/b.yaml")
    config = load_config(tmp_path / "configs" / "b.yaml")
    assert (config.task.target, config.data.input_base) == ("no: {x}\n# y", "../a.csv")
    assert (config.windows.sequence_key, config.windows.max_gap, config.data.decimal) == (
        (),
        5,
        ".",
    )


def test_init_finds_a_free_name_for_the_label(cli, tmp_path):
    (tmp_path / "a.csv").write_text(
        "t,x,label\n" + "".join(f"{t},{t}.5,{int(t % 9 == 0)}\n" for t in range(99))
    )
    cli("init", "a.csv")
    task = load_config(tmp_path / "a.yaml").task
    assert (task.type, task.label, task.positive) == ("binary", "label_", "1")


def test_show_prints_splits_features_and_examples_or_a_report(cli, lab):
    result = lab.window(series([0.5] * 9, note="\x1b[2J"), length=8)
    shown = cli("show", result.examples.uri, "--examples", 1)
    assert "train: 2 examples in 1 file" in shown
    assert re.search(r"v +float +8 +0", shown)
    assert "0.5, 0.5, 0.5, ..., 0.5, 0.5, 0.5" in shown
    assert ("example 2" in shown, "\x1b" in shown) == (False, False)
    assert "9 in; out: train 2" in cli("show", result.report_artifact.uri)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "none.yaml"], "none.yaml: it cannot be read"),
        (["run", "--example", "snow"], "there is no example 'snow'"),
        (["init", "none.csv"], "there is no file or folder"),
        (["init", ".", "--option", "x"], "should be KEY=VALUE"),
        (["show", "."], "has no folders such as Split-train"),
        (["predict", "--example", "rain", "a.csv"], "no pushed model. Run the pipeline first"),
        (["predict", "--example", "rain", "a.csv", "--model", "."], "holds no SavedModel"),
    ],
)
def test_a_mistake_is_one_message(cli, arguments, message):
    (line,) = cli(*arguments, status=2).splitlines()
    assert line.startswith("error: ")
    assert message in line


def test_a_latin_1_name_is_shown_on_any_terminal(monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    say(os.fsdecode(b"caf\xe9.csv") + " \N{EURO SIGN}")
    assert terminal.buffer.getvalue() == b"caf\\xe9.csv \\u20ac\n"
