"""The `init` command, which writes a commented config for a table and checks it on the rows."""

import argparse
import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed
from tfx_sequences._src.io.filesystem import is_local
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.options.times import number
from tfx_sequences.pipeline._src.cli.terminal import pairs, say, say_table
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml
from tfx_sequences.pipeline._src.init.flags import Flags
from tfx_sequences.pipeline._src.init.guess import CheckedConfig, guess_config
from tfx_sequences.pipeline._src.init.proposal import Proposal, config_text
from tfx_sequences.pipeline._src.init.sample import ColumnRoles
from tfx_sequences.pipeline._src.init.wide_tables import read_first_sample
from tfx_sequences.pipeline._src.output_folder import local_path

# Their values are text, even where YAML would see a comment or an alias.
_TEXT_OPTIONS = ("comment", "file_pattern")


def main(arguments: argparse.Namespace) -> None:
    given = {key: _value(key, text) for key, text in pairs("--option", arguments.option).items()}
    stem = Path(os.path.abspath(arguments.data)).name.split(".")[0]
    name = re.sub(r"[^a-z0-9]+", "-", stem.lower())[:60].strip("-") or "pipeline"
    output = local_path("--output", arguments.output or f"{name}.yaml")
    if output.exists():
        raise OptionError(f"{output} exists already. Pass another --output, or remove it.")
    levels = arguments.quantiles.strip("[]").split(",") if arguments.quantiles else ()
    named = {
        name: getattr(arguments, name) for name in Flags.__dataclass_fields__.keys() - {"options"}
    }
    flags = Flags(**{**named, "quantiles": checked_levels(levels)}, options=given)
    try:
        write_config(arguments.data, flags, name, output)
    except DataError as error:
        if error.remedies.keys() & TableOptions.model_fields.keys():
            error.args = (f"{error} With init, pass an option as --option KEY=VALUE.",)
        raise
    say(f"Wrote {output}. Check it, and then run: tfx-sequences run {shlex.quote(str(output))}")


def checked_levels(levels: Sequence[Any]) -> list[float]:
    numbers = [number(level) for level in levels]
    if not all(level and 0 < level < 1 for level in numbers):
        raise OptionError("--quantiles should be levels between 0 and 1, as in 0.1,0.9.")
    return sorted({float(level or 0) for level in numbers})


def write_config(data: str, flags: Flags, name: str, output: Path) -> None:
    """Guesses a config for a table, writes it, and prints what was found."""
    location = os.path.relpath(data, output.absolute().parent) if is_local(data) else data
    first = ColumnRoles(read_first_sample(data, flags.options), flags)
    checked = guess_config(first, lambda proposal: config_text(proposal, name, location))
    _write(output, checked.text)
    _say_findings(checked)


def _write(output: Path, text: str) -> None:
    """Writes the config. It leaves no partial file behind, since that would block the next try."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        with contextlib.suppress(OSError):
            output.unlink()
        raise OptionError(
            f"{output} cannot be written ({error.strerror}). Pass another --output."
        ) from None


def _value(option: str, text: str) -> Any:
    """Parses an option's value as in a config. A single character, such as a delimiter, is text."""
    if len(text) == 1 and not text.isdigit():
        return text
    if option in _TEXT_OPTIONS and not text.startswith(("'", '"')):
        return text
    field = TableOptions.model_fields.get(option)
    with prefixed(f"--option {option}"):
        return parse_yaml(text, field.annotation if field else Any)


def _say_findings(checked: CheckedConfig) -> None:
    _, proposal, findings = checked
    roles, rows, shape = proposal.roles, proposal.roles.rows, proposal.shape
    windows = ", ".join(f"{split} {count:,}" for split, count in findings.windows.items())
    say_table(
        [
            ("rows", f"{'' if rows.is_whole else 'the first '}{rows.table.rows:,}"),
            ("key", listed(roles.key)),
            ("sequences", f"{findings.sequences:,}"),
            ("time", f"{roles.time!r}, in steps of {proposal.step.as_option()}"),
            ("ties", f"{proposal.ties:,}"),
            ("gaps", f"{findings.gaps:,}"),
            ("windows", f"{windows} (length {shape.length}, horizon {shape.horizon})"),
            ("task", _task(proposal)),
            ("from", _inputs(proposal)),
            ("baseline", _baseline(proposal)),
        ]
    )
    if findings.evaluated < findings.sequences and not proposal.task.labels_sequences:
        say(f"Only {findings.evaluated:,} of the sequences have windows in the eval split.")
    for note in roles.notes:
        say(note)


def _rows(count: int) -> str:
    return "row" if count == 1 else f"{count:,} rows"


def _task(proposal: Proposal) -> str:
    task, horizon = proposal.task, proposal.shape.horizon
    if task.labels_sequences:
        return f"classify {task.predicted!r}, for sequences that the model has never seen"
    if task.classes:
        return f"classify {task.predicted!r}, {horizon:,} row{'s' * (horizon > 1)} ahead"
    levels = ", ".join(f"{level:g}" for level in proposal.roles.flags.quantiles)
    band = f", with the quantiles {levels}" if levels else ""
    return f"forecast {task.predicted!r} for the next {_rows(horizon)}{band}"


def _inputs(proposal: Proposal) -> str:
    task, shape = proposal.task, proposal.shape
    parts = [f"the last {_rows(shape.length)} of {listed(task.features, 8)}"]
    if task.known:
        parts.append(f"the later values of {listed(task.known, 8)}")
    if shape.calendar:
        parts.append("the " + " and the ".join(shape.calendar).replace("_", " "))
    return "; ".join(parts)


def _baseline(proposal: Proposal) -> str:
    task, seasons = proposal.task, proposal.shape.seasons
    if not task.classes:
        others = "".join(f", or the last {_rows(season)}" for season in seasons)
        return f"repeating the last value{others}" + ", whichever is best" * bool(seasons)
    guessing = "chance" if len(task.classes) == 2 else "always the commonest class"
    return (
        f"{guessing}, or repeating the last label" if task.predicted in task.features else guessing
    )
