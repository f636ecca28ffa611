"""The WindowSample component, for the steps that would learn no more from all windows.

The sample has the schema of the whole split. Beside the windows that are drawn at random, it holds
a few *witnesses* of whatever a schema records, such as a missing feature, however rare that is.
"""

import dataclasses
import os
from collections.abc import Iterable, Sequence

import apache_beam as beam
import numpy as np
import pyarrow.compute as pc
from tfx.components.util import examples_utils
from tfx.proto import example_gen_pb2
from tfx.types.standard_artifacts import Examples
from tfx.v1.dsl.components import (
    BeamComponentParameter,
    InputArtifact,
    OutputArtifact,
    Parameter,
    component,
)

from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.columnar.encoding import encode
from tfx_sequences._src.columnar.hashing import hash_rows, ranks_within, uniform
from tfx_sequences._src.io import examples_folder, filesystem, tfrecord
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.report.document import read_report
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.pipeline._src.counting import counting, parallel_scan

WINDOWS = 20_000  # Of each split.
_BYTES = 32 << 20  # Wide windows are sampled down to this size.
_FEWEST_WINDOWS, _MOST_BYTES = 2_000, 256 << 20  # This many stay, if they fit in this size.
_TEXTS = 101  # A schema lists up to 100 values of a text. One more shows that there are too many.
_FILES_AT_ONCE = 16  # For one worker, which reads them in threads.


@dataclasses.dataclass(frozen=True)
class PartialSample:
    """Holds the windows drawn from some blocks, and the witnesses among the rest."""

    drawn: tuple[Table, ...] = ()
    witnesses: tuple[Table, ...] = ()

    @classmethod
    def of(cls, windows: Table, total: int) -> "PartialSample":
        """Samples one block of a split that has `total` windows."""
        size = max(windows.nbytes, 1) / windows.rows
        affordable = max(_BYTES / size, min(_FEWEST_WINDOWS, _MOST_BYTES / size))
        is_drawn = _draws(windows) * total < min(WINDOWS, affordable)
        rest = np.setdiff1d(_witness_rows(windows), np.flatnonzero(is_drawn))
        return cls((windows.take(np.flatnonzero(is_drawn)),), (windows.take(rest),))

    def table(self) -> Table:
        """Returns all windows, in an order that does not depend on which worker was first."""
        tables = [*self.drawn, *self.witnesses]
        return _in_order_of_hash(tables) if tables else Table(0, {})


def joined(parts: Iterable[PartialSample]) -> PartialSample:
    samples = list(parts)
    drawn = tuple(table for sample in samples for table in sample.drawn if table.rows)
    witnesses = [table for sample in samples for table in sample.witnesses if table.rows]
    if not witnesses:
        return PartialSample(drawn)
    together = _in_order_of_hash(witnesses)
    return PartialSample(drawn, (together.take(_witness_rows(together)),))


def _in_order_of_hash(tables: Sequence[Table]) -> Table:
    together = Table.concat(tables)
    return together.take(np.argsort(_hashes(together), kind="stable"))


def _hashes(windows: Table) -> np.ndarray:
    """Hashes each feature's last value. Hashing all values would double the work."""
    lasts = {}
    for name, column in windows.columns.items():
        has_any = column.lengths > 0
        values = column.values.take(column.offsets[1:][has_any] - 1)
        lasts[name] = Column(values, windows.rows, has_any.astype(np.int64))
    return hash_rows(Table(windows.rows, lasts))


def _draws(windows: Table) -> np.ndarray:
    hashes = _hashes(windows)
    return uniform(hashes, ranks_within(hashes))


def _witness_rows(windows: Table) -> np.ndarray:
    rows = [np.zeros(1, np.int64)]
    for column in windows.columns.values():
        lengths = column.lengths
        shortest = np.where(lengths > 0, lengths, lengths.max()).argmin()
        rows.append(np.array([lengths.argmin(), shortest, lengths.argmax()]))
        if len(column.values):
            rows.append(np.searchsorted(column.offsets, _witness_values(column), "right") - 1)
    return np.unique(np.concatenate(rows))


def _witness_values(column: Column) -> np.ndarray:
    """Returns the indices of the first texts in order, or of the extreme numbers and a NaN."""
    if column.kind == "text":
        distinct = column.values.unique()
        first = distinct.take(pc.sort_indices(distinct)[:_TEXTS])
        return pc.index_in(first, column.values).to_numpy()
    values = column.numpy()
    indices = [values.argmin(), values.argmax()]  # A NaN goes before any number.
    if np.isnan(values[indices[0]]) and not np.isnan(values).all():
        indices += [np.nanargmin(values), np.nanargmax(values)]
    return np.array(indices)


@component(use_beam=True)
def WindowSample(
    examples: InputArtifact[Examples],
    report: InputArtifact[Report],
    sample: OutputArtifact[Examples],
    package_version: Parameter[str],
    pipeline: BeamComponentParameter[beam.Pipeline] = None,
) -> None:
    """Samples each split of what one of this package's components has written."""
    totals = read_report(report.uri)["rows_out"]
    files = {split: examples_folder.find_split(examples.uri, split) for split in totals}
    with counting("WindowSample", sum(map(len, files.values()))), pipeline:
        for split, some in files.items():
            folder = examples_folder.split_folder(sample.uri, split)
            filesystem.make_folder(folder)
            groups = [some[at : at + _FILES_AT_ONCE] for at in range(0, len(some), _FILES_AT_ONCE)]
            _ = (
                pipeline
                | f"List[{split}]" >> beam.Create(groups)
                | f"Draw[{split}]" >> beam.Map(_draw, totals[split])
                | f"Join[{split}]" >> beam.CombineGlobally(joined).without_defaults()
                | f"Write[{split}]" >> beam.Map(_write, folder)
            )
    if recipe := read_recipe(examples.uri):
        recipe.write(sample.uri)
    sample.split_names = examples.split_names
    examples_utils.set_payload_format(sample, example_gen_pb2.FORMAT_TF_EXAMPLE)
    examples_utils.set_file_format(sample, "tfrecords_gzip")
    sample.span, sample.version = examples.span, examples.version
    sample.set_int_custom_property("span", examples.span)
    sample.set_int_custom_property("version", examples.version)


def _draw(files: list[DataFile], total: int) -> PartialSample:
    return joined(parallel_scan(files, lambda windows: PartialSample.of(windows, total)))


def _write(sample: PartialSample, folder: str) -> None:
    table = sample.table()
    records = encode(table) if table.rows else []
    tfrecord.write_records(os.path.join(folder, examples_folder.shard_name(0, 1)), records)
