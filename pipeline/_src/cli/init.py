"""`init`: a commented config, with guesses from a table."""

import argparse
import itertools
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import jinja2
import yaml

from tfx_sequences._src.engine.in_process import run_stages
from tfx_sequences._src.errors import DataError, OptionError
from tfx_sequences._src.operations.reading import FileParts, TableReading, column_types
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.records.block import table_of
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.tables.discovery import find_tables
from tfx_sequences.pipeline._src.cli.terminal import pairs, say
from tfx_sequences.pipeline._src.config import load_config, parse_yaml
from tfx_sequences.pipeline._src.guesses import guess

_MOST_ROWS = 2_000_000


def main(arguments: argparse.Namespace) -> None:
    given = {key: _value(text) for key, text in pairs("--option", arguments.option).items()}
    stem = Path(os.path.abspath(arguments.data)).name.split(".")[0]
    name = re.sub(r"[^a-z0-9]+", "-", stem.lower())[:60].strip("-") or "pipeline"
    output = Path(arguments.output or f"{name}.yaml")
    if output.exists():
        raise OptionError(f"{output} exists already. Pass another --output, or remove it.")

    try:
        table, types = _read(arguments.data, TableOptions.parse(given))
    except DataError as error:
        if re.search(r"\b[Pp]ass ", str(error)):
            raise DataError(f"{error} Here, an option is passed as --option KEY=VALUE.") from None
        raise
    found = guess(table, types)
    label = next(reversed(found.labels), None)
    scaled = [column for column in found.numbers if column not in found.labels]
    if not (label or scaled):
        raise DataError("no column holds numbers to forecast, or classes to predict.")

    location = arguments.data
    if "://" not in location:
        location = os.path.relpath(location, output.absolute().parent)
    length = max(1, min(24, found.run // 4))
    binary = label and len(found.labels[label]) == 2
    metric = (
        "recall: {min: 0.5}" if binary else "accuracy: {min: 0.5}" if label else "mae: {max: 1}"
    )
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["yaml"] = _inline
    text = environment.from_string(
        Path(__file__).with_name("config.yaml.jinja").read_text()
    ).render(
        name=name,
        rows=table.rows,
        data={"input_base": location, **given},
        types=types,
        guess=found,
        length=length,
        horizon=1 if label else max(1, length // 4),
        label=label,
        label_name=next(
            f"label{'_' * n}" for n in itertools.count() if f"label{'_' * n}" not in types
        ),
        target=next(iter([c for c in scaled if types[c] == "float"] or scaled), None),
        scaled=scaled,
        metric=metric,
    )
    load_config(parse_yaml(text))
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(text, encoding="utf-8")
    say(f"Guessed: key {json.dumps(found.key)}, time {json.dumps(found.time)}, step {found.step}.")
    say(f"Wrote {output}. Check it, then: tfx-sequences run {shlex.quote(str(output))}")


def _value(text: str) -> Any:
    """As in a config; a lone character, such as a delimiter, is itself."""
    return text if len(text) == 1 and not text.isdigit() else parse_yaml(text)


def _inline(value: Any) -> str:
    """A value as YAML on one line, whatever characters it holds."""
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=float("inf"))
    return text.strip()[1:-1] if len(text.strip().splitlines()) == 1 else json.dumps(value)


def _read(path: str, options: TableOptions) -> tuple[Table, dict[str, str]]:
    """The first rows, as TableExampleGen reads them, and each column's type in file order."""
    reading = TableReading(options)
    files, _ = find_tables(path, "rows", file_format=options.file_format)
    blocks, tally = run_stages(_first_rows(reading.read(files)), reading.stages())
    if not blocks:
        raise DataError(f"{path} has no rows.")
    table, types = Table.concat([table_of(block) for block in blocks]), column_types(tally)
    return table, {name: types.get(name, "text") for name in table.columns}


def _first_rows(batches: Iterable[FileParts]) -> Iterator[FileParts]:
    rows = 0
    for parts in batches:
        yield parts
        rows += sum(len(cells.lines) for _, cells in parts)
        if rows >= _MOST_ROWS:
            return
