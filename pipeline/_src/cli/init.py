"""The `init` command, which writes a commented config for a table and checks it on the rows."""

import argparse
import contextlib
import os
import re
import shlex
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed
from tfx_sequences._src.io.filesystem import is_local
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences.pipeline._src.cli.terminal import pairs, say, say_table
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml
from tfx_sequences.pipeline._src.init.flags import Flags
from tfx_sequences.pipeline._src.init.guess import CheckedConfig, guess_config
from tfx_sequences.pipeline._src.init.proposal import config_text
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
    location = arguments.data
    if is_local(location):
        location = os.path.relpath(location, output.absolute().parent)

    flags = Flags(
        arguments.key, arguments.time, arguments.target, arguments.label, arguments.repeats, given
    )
    try:
        first = ColumnRoles(read_first_sample(arguments.data, given), flags)
        checked = guess_config(first, lambda proposal: config_text(proposal, name, location))
    except DataError as error:
        if error.remedies.keys() & TableOptions.model_fields.keys():
            error.args = (f"{error} With init, pass an option as --option KEY=VALUE.",)
        raise
    _write(output, checked.text)
    _say_findings(checked)
    say(f"Wrote {output}. Check it, and then run: tfx-sequences run {shlex.quote(str(output))}")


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
    roles, rows, task = proposal.roles, proposal.roles.rows, proposal.task
    windows = ", ".join(f"{split} {count:,}" for split, count in findings.windows.items())
    say_table(
        [
            ("rows", f"{'' if rows.is_whole else 'the first '}{rows.table.rows:,}"),
            ("key", listed(roles.key)),
            ("sequences", f"{findings.sequences:,}"),
            ("time", f"{roles.time!r}, in steps of {proposal.step.as_option()}"),
            ("ties", f"{proposal.ties:,}"),
            ("gaps", f"{findings.gaps:,}"),
            ("task", f"{'classify' if task.classes else 'forecast'} {task.predicted!r}"),
            ("windows", f"{windows} (length {proposal.length}, horizon {proposal.horizon})"),
        ]
    )
    if findings.evaluated < findings.sequences:
        say(f"Only {findings.evaluated:,} of the sequences have windows in the eval split.")
    for note in roles.notes:
        say(note)
