"""`predict`: the pushed model's prediction for each sequence's newest window, as CSV."""

import argparse
import csv
import io
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfx_sequences._src.engine.in_process import run_operation
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import DataError, prefixed, text
from tfx_sequences._src.operations.filtering import FilterMapping, UserFunction
from tfx_sequences._src.operations.reading import TableReading
from tfx_sequences._src.operations.regridding.operation import Regridding
from tfx_sequences._src.operations.windowing.operation import Windowing
from tfx_sequences._src.options.filter_map import FilterMapOptions
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.options.window import END, FUTURE, WindowOptions
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Column, Table
from tfx_sequences._src.records.layout import Feature, Layout
from tfx_sequences._src.report.document import describe_drops
from tfx_sequences._src.tables.discovery import find_tables
from tfx_sequences.pipeline._src.cli.terminal import say
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.config import Config, located, section
from tfx_sequences.pipeline._src.model.loaded_model import LoadedModel

# Options about answers and splits, which rows without a future have no use for.
_TRAINING_ONLY = (
    *("targets", "horizon", "lead", "missing_targets", "label", "label_reduce", "label_name"),
    *("split_at", "split_by_sequence", "split_each_sequence", "allow_empty"),
)

_logger = logging.getLogger("tfx_sequences")


def main(arguments: argparse.Namespace) -> None:
    workspace = Workspace.of(arguments)
    unknown = {
        "model": arguments.model,
        "table": {"types": {}, "day_first": {}},
        "filter_input": {},
    }
    pushed = unknown if arguments.model else workspace.last_push()
    current = workspace.config
    trained = Config.parse(pushed["config"]) if "config" in pushed else current
    model = LoadedModel(str(pushed["model"]))

    windows, columns = _newest_windows(arguments.table, current, trained, pushed["table"])
    found = windows.select([*trained.windows.sequence_key, END])
    results = {name: column.numpy()[:, None] for name, column in found.columns.items()}
    if trained.filter:
        seen = {name: Feature(found["type"]) for name, found in pushed["filter_input"].items()}
        windows = _with_blank_answers(windows, trained.windows, columns, seen)
        windows, keep = _filtered(_conformed(windows, seen), trained, current)
        results["passes_filter"] = keep[:, None].astype(int)
    kinds = {name: Feature(model.input_kind(name)) for name in windows.features}
    windows = _conformed(windows, kinds)
    _print({**results, **model.predict(windows)}, len(trained.windows.sequence_key))


def _conformed(windows: Table, features: Mapping[str, Feature]) -> Table:
    """An integer feature with gaps was float in training, and may have none in a few rows."""
    with prefixed("the windows differ from those in training"):
        return Layout(0, {name: f for name, f in features.items() if f.kind}).conform(windows)


class _AsInTraining(TableReading):
    """A few rows may not show a column's type, and may lack the columns that hold answers."""

    def __init__(self, options: TableOptions, types: Mapping[str, str]) -> None:
        super().__init__(options)
        self._types = {**types, **options.column_types}

    def decide(self, tally: Tally, summaries: list[list[Any]]) -> Any:
        present = {name for summary in summaries for name, _, _ in summary}
        types = {name: kind for name, kind in self._types.items() if name in present}
        reader = TableReading(self.options.model_copy(update={"column_types": types}))
        return reader.decide(tally, summaries)


def _newest_windows(
    table: str, current: Config, trained: Config, read: Mapping[str, Any]
) -> tuple[Table, Layout]:
    where = ("input_base", "input_config", "range_config")
    orders = set(read["day_first"].values())
    learnt = {"day_first": orders.pop()} if len(orders) == 1 else {}
    reading = TableOptions.parse({**learnt, **section(current.data, without=where)})
    files, _ = find_tables(table, "rows", "*", reading.format_to_find, reading.file_pattern)
    reader = _AsInTraining(reading, read["types"])
    rows = run_operation(reader, reader.read(files), ["rows"]).blocks
    if trained.regrid:
        rows = _regridded(rows, trained.regrid)
    columns = _layout(rows)

    o = trained.windows
    options = {**section(o, without=_TRAINING_ONLY), "align": "end", "shift": 1, "max_windows": 1}
    options["features"] = o.features_among(columns.features)
    made, report = run_operation(Windowing(WindowOptions.parse(options)), rows, ["rows"])
    windows = Table.concat([table_of(block) for block in made])

    dropped = {k: n for k, n in report["dropped"].items() if k != "windows_beyond_max_windows"}
    if left_out := report["figures"]["sequences"] - windows.rows:
        _logger.warning("No prediction for %d sequence(s): %s.", left_out, describe_drops(dropped))
    elif dropped:
        _logger.warning("Check window_end, which may be old: %s.", describe_drops(dropped))
    return windows, columns


def _layout(blocks: list[Block]) -> Layout:
    return sum((Layout.of(table_of(block)) for block in blocks), Layout())


def _regridded(rows: list[Block], options: RegridOptions) -> list[Block]:
    """The rows may lack the columns that hold answers."""
    if isinstance(options.aggregate, dict):
        present = options.aggregates(dict.fromkeys(_layout(rows).features))
        options = options.model_copy(update={"aggregate": present})
    return run_operation(Regridding(options), rows, ["rows"]).blocks


def _with_blank_answers(
    windows: Table, o: WindowOptions, columns: Layout, seen: Mapping[str, Feature]
) -> Table:
    """A filter expects the answers, which are not known yet."""
    answers = {FUTURE + name: (name, o.horizon) for name in o.targets}
    answers.update({o.label_name: (o.label, 1)} if o.label else {})
    blanks = {"int": np.int64(0), "text": np.array(b"", object)}
    for name, (source, rows) in answers.items():
        feature = columns.features.get(source, Feature("int"))
        blank = blanks.get(seen.get(name, feature).kind or "", np.float32(0))
        zeros = np.full((windows.rows, rows * (feature.width or 1)), blank)
        windows = windows.with_columns({name: Column.of(zeros)})
    return windows


def _filtered(windows: Table, trained: Config, current: Config) -> tuple[Table, np.ndarray]:
    """Applies the filter, which may change features, and says what it would keep."""
    options = section(trained.filter or FilterMapOptions())
    if options.get("module_file"):
        options["module_file"] = located(current, options["module_file"])
    checked = FilterMapOptions.parse(options)
    with prefixed(checked.SUBJECT):
        operation = FilterMapping(checked, None, UserFunction.of(checked))
        mapped, keep = operation.apply(windows, Layout.of(windows))
        if checked.per_example and not keep.all():
            raise DataError(
                f"the function drops {(~keep).sum()} of the newest windows, whose answers it is "
                "given as zeros, so there is nothing to ask the model. Leave those sequences out."
            )
    return mapped, keep


def _print(results: dict[str, np.ndarray], keys: int) -> None:
    classes = results.pop("classes", None)
    header: list[str] = []
    for name, values in results.items():
        width = values[0].size
        by_class = classes is not None and name.endswith("probabilities")
        parts = map(text, classes[0]) if classes is not None and by_class else range(1, width + 1)
        header += [name] if width == 1 else [f"{name.replace('ities', 'ity')}_{p}" for p in parts]
    rows = [
        [v for part in row for v in part.ravel()] for row in zip(*results.values(), strict=True)
    ]
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows(
        [header, *([text(v) for v in row] for row in sorted(rows, key=lambda row: row[:keys]))]
    )
    say(lines.getvalue().rstrip("\n"))
