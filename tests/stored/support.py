"""The stored files, and ways to compare with them that allow additions."""

import contextlib
import csv
import importlib.metadata
import json
import sqlite3
import subprocess
import sys
import tarfile
from collections.abc import Mapping
from pathlib import Path

import pytest

import tfx_sequences as tfxs
from tests.support.lab import bag, parse, read_records

STORED = Path(__file__).parent / "files"
STORED_0_2 = STORED / "0.2.0"
MADE_IN = "/tmp/demo"
OUTPUTS = ("forecast", "quantiles", "prediction", "probability")
RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


def console_script():
    (entry,) = set(importlib.metadata.entry_points(group="console_scripts", name="tfx-sequences"))
    return entry.load()


def read_json(path):
    return json.loads(Path(path).read_text())


def rows_in(text):
    return list(csv.DictReader(text.splitlines()))


def assert_same_predictions(printed, released):
    """Compares two CSV texts. Columns may have been added, and `ok` may have become stricter."""
    rows, released = rows_in(printed), rows_in(released)
    assert [column for column in rows[0] if column in released[0]] == list(released[0])
    assert len(rows) == len(released), printed
    for row, expected in zip(rows, released, strict=True):
        for column, cell in expected.items():
            if column == "status":
                assert cell == "ok" or row[column] != "ok"
            elif cell and any(word in column for word in OUTPUTS):
                number = float(row[column] or "nan")
                assert number == pytest.approx(float(cell), rel=1e-4, abs=1e-6), row
            else:
                assert row[column] == cell, row


def move_metadata(run_folder, old_project, project):
    """ML Metadata holds absolute paths, which are pointed at the copy."""
    with contextlib.closing(sqlite3.connect(run_folder / "metadata.db")) as database, database:
        database.execute(
            "UPDATE Artifact SET uri = replace(uri, ?, ?)", (old_project, str(project))
        )


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder)


def run_again(config, folder):
    """Runs a config in its released folder, which gains a model and keeps what it held."""
    old_model = read_json(folder / "pushed.json")["model"]
    kept = [*folder.glob("artifacts/**/*"), *folder.glob("serving/**/*")]
    old_files = {path: path.read_bytes() for path in kept if path.is_file()}

    program = Path(sys.executable).with_name("tfx-sequences")
    done = subprocess.run([program, "run", config], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(read_json(folder / "pushed.json")["model"]) > int(old_model)
    assert [path for path, content in old_files.items() if path.read_bytes() != content] == []


def read_by_tensorflow(folder, split):
    rows = [parse(record) for file in read_records(folder / f"Split-{split}") for record in file]
    assert rows
    return bag(rows)


def read_by_us(folder, split):
    examples = tfxs.data.read_examples(folder, split).as_numpy_iterator()
    return bag(with_values({k: v.tolist() for k, v in example.items()}) for example in examples)


def with_values(example):
    return {name: list(values) for name, values in example.items() if len(values)}


def assert_holds(now, released, path="the value"):
    """Fails unless all of `released` is in `now`. Keys and attributes may have been added."""
    if isinstance(released, dict):
        assert now is not None, f"{path} is None"
        assert released or not isinstance(now, Mapping) or not now, f"{path} was empty"
        for key, value in released.items():
            if isinstance(now, Mapping):
                assert key in now, f"{path} has lost {key!r}"
                assert_holds(now[key], value, f"{path}.{key}")
            else:
                assert_holds(getattr(now, key), value, f"{path}.{key}")
    elif isinstance(released, list):
        assert isinstance(now, list | tuple), f"{path} is {now!r}, and was {released!r}"
        assert len(now) == len(released), f"{path} is {now!r}, and was {released!r}"
        for number, value in enumerate(released):
            assert_holds(now[number], value, f"{path}[{number}]")
    else:
        expected = pytest.approx(released) if isinstance(released, float) else released
        assert now == expected, f"{path} is {now!r}, and was {released!r}"
