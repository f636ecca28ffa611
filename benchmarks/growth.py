"""Data that grows in one direction, to show that nothing is quadratic."""

import dataclasses
import shutil
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.contestants import Job
from benchmarks.datasets import CACHE
from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.engine import memory
from tfx_sequences._src.io.tfrecord import write_records

SHRUNK = 500  # Rows and blocks alike, so a run has as many blocks and ranges as a real one.


class SmallBlocksJob(Job):
    def run(self):
        usual = memory.SIZES
        sizes = {name: getattr(usual, name) // SHRUNK for name in ("block", "group", "shard")}
        with mock.patch.object(memory, "SIZES", memory.Sizes(**sizes)):
            super().run()


@dataclasses.dataclass(frozen=True)
class Shape:
    """One sequence with `id`, `t`, `label`, so many floats `f0`, ..., and a random text."""

    rows: int
    floats: int = 8
    files: int = 1
    text_bytes: int = 0

    @property
    def float_names(self):
        return [f"f{i}" for i in range(self.floats)]

    def folder(self, form):
        """As `"records"` in an Examples folder, or as `"csv"`."""
        folder = CACHE / "-".join(map(str, (form, "shape", *dataclasses.astuple(self))))
        if not folder.exists():
            shutil.rmtree(staged := CACHE / "staged", ignore_errors=True)
            (staged / "Split-train").mkdir(parents=True)
            frame = self._frame()
            for number in range(self.files):
                part, path = frame[number :: self.files], staged / "Split-train" / str(number)
                if form == "csv":
                    part.to_csv(f"{path}.csv", index=False)
                else:
                    block = Block.from_dicts(part.to_dict("records"))
                    write_records(f"{path}.gz", block.to_records())
            staged.rename(folder)
        return folder

    def _frame(self):
        random, times = np.random.default_rng(0), np.arange(self.rows)
        columns = {"id": times * 0, "t": times, "label": (times % 10 == 0).astype(np.int64)}
        columns |= {name: random.normal(size=self.rows).round(3) for name in self.float_names}
        if self.text_bytes:
            columns["image"] = ["x" + random.bytes(self.text_bytes // 2).hex() for _ in times]
        return pd.DataFrame(columns)


# For each direction: the data before and after it has grown tenfold.
TENFOLD = {
    "columns": (Shape(200, floats=500), Shape(200, floats=5000)),
    "files": (Shape(2000, files=500), Shape(20_000, files=5000)),
    "bytes in a row": (Shape(4000, text_bytes=10_000), Shape(4000, text_bytes=100_000)),
}
