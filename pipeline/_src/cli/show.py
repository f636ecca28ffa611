"""The `show` command, which prints what an Examples artifact or a report holds."""

import argparse
import os
from typing import Any

import numpy as np

from tfx_sequences._src.columnar.schema import FeatureSchema, Schema
from tfx_sequences._src.errors import DataError, quoted
from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences._src.packed.block import Outline, PackedBlock, examples_at
from tfx_sequences._src.report import document
from tfx_sequences.pipeline._src.cli.terminal import say, say_table

_VALUES_SHOWN = 6


def main(arguments: argparse.Namespace) -> None:
    path = arguments.path.rstrip("/")
    runs = examples_folder.split_folders(path)
    if runs and all(name.isdigit() for name in runs):  # TFX's folders, one for each run.
        path = os.path.join(path, max(runs, key=int))
        say(f"The newest is {path}")
    if filesystem.exists(os.path.join(path, document.JSON_NAME)):
        report = document.read_report(path)
        if "folds" in report:
            say(report["summary"])
        else:
            steps = report.get("steps") or {report["component"]: report}
            say_table((name, document.summary(step)) for name, step in steps.items())
        say(f"The page is {os.path.join(path, document.HTML_NAME)}")
        return
    splits = examples_folder.find_splits(path)
    if not splits:
        raise DataError(f"{path} has no folders such as Split-train, and no report.json.")
    for split, files in splits.items():
        _show_split(split, files, max(arguments.examples, 0))


def _show_split(split: str, files: list[Any], wanted: int) -> None:
    schema = Schema()
    first: list[dict[str, Any]] = []
    is_packed = False
    for block in examples_folder.read_all(files):
        schema += Outline(block).schema()
        is_packed |= isinstance(block, PackedBlock)
        if shown := min(wanted - len(first), len(block)):
            first += examples_at(block, np.arange(shown)).to_dicts()
    kind = "packed examples" if is_packed else "examples"
    say(f"{split}: {schema.rows:,} {kind} in {len(files):,} file{'s' * (len(files) != 1)}")
    features = sorted(schema.features.items())
    rows = [
        (name, f.kind or "-", _width(f), f"{schema.rows - f.present:,}") for name, f in features
    ]
    say_table([("feature", "type", "values", "missing"), *rows])
    for number, example in enumerate(first, start=1):
        say(f"  example {number}")
        say_table(("", name, _values(example.get(name, []))) for name, _ in features)
    say()


def _width(feature: FeatureSchema) -> Any:
    return feature.width or "{} to {}".format(*feature.widths)


def _values(values: list[Any]) -> str:
    shown = [f"{v:.6g}" if isinstance(v, float) else quoted(v) for v in values]
    if len(shown) > _VALUES_SHOWN:
        shown[_VALUES_SHOWN // 2 : -_VALUES_SHOWN // 2] = ["..."]
    return ", ".join(shown)
