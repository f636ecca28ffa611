"""Shuffled rows of three integers and eight floats, made once and kept in the cache folder."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.io.tfrecord import write_records
from tfx_sequences.beam import Block

CACHE = Path(__file__).parent.parent / ".cache" / "bench"
FLOATS = [f"f{i}" for i in range(8)]
_ROWS_PER_FILE = 100_000


@dataclasses.dataclass(frozen=True)
class Rows:
    """`id`, `t`, `label` and the floats, in random order. With `skewed`, half have one `id`."""

    count: int
    sequences: int = 200
    positive: float = 0.02
    skewed: bool = False

    def _parts(self):
        random = np.random.default_rng(0)
        order = random.permutation(self.count)
        for start in range(0, self.count, _ROWS_PER_FILE):
            row = order[start : start + _ROWS_PER_FILE]
            is_common = self.skewed & (row < self.count // 2)
            yield {
                "id": np.where(is_common, -1, row % self.sequences),
                "t": np.where(is_common, row, row // self.sequences),
                "label": (random.random(len(row)) < self.positive).astype(np.int64),
                **{name: random.normal(size=len(row)).astype(np.float32) for name in FLOATS},
            }

    def folder(self, form):
        """The rows as `"records"` in an Examples folder, or as `"csv"`."""
        folder = (
            CACHE / f"{form}-{self.count}-{self.sequences}-{self.positive}{'-skewed' * self.skewed}"
        )
        if not folder.exists():
            staged = CACHE / "staged"
            shutil.rmtree(staged, ignore_errors=True)
            (staged / "Split-train" if form == "records" else staged).mkdir(parents=True)
            for number, part in enumerate(self._parts()):
                if form == "csv":
                    options = csv.WriteOptions(include_header=False)
                    with open(staged / f"{number:04d}.csv", "wb") as file:
                        file.write(",".join(part).encode() + b"\n")
                        csv.write_csv(pa.table(part), file, options)
                    continue
                table = Table(len(part["id"]), {name: Column.of(v) for name, v in part.items()})
                path = staged / "Split-train" / f"{number:04d}.gz"
                write_records(str(path), Block("train", table).to_records())
            staged.rename(folder)
        return folder


def other_table(rows, every=None):
    """An Examples folder with a price for each `id`: one, or one for `every` so many times."""
    folder = CACHE / f"other-{rows.count}-{rows.sequences}-{every}"
    if not folder.exists():
        times = np.arange(0, rows.count // rows.sequences, every) if every else [0]
        ids, times = (part.ravel() for part in np.meshgrid(np.arange(-1, rows.sequences), times))
        columns = {"id": ids, "t": times, "price": (ids + times).astype(np.float32)}
        table = Table(len(ids), {name: Column.of(values) for name, values in columns.items()})
        (folder / "Split-train").mkdir(parents=True)
        write_records(str(folder / "Split-train" / "0.gz"), Block("train", table).to_records())
    return folder
