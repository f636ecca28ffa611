"""Writes all the guesses as a commented config."""

import functools
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import yaml

from tfx_sequences.pipeline._src.config.sections import ModelOptions
from tfx_sequences.pipeline._src.init.names import free_name
from tfx_sequences.pipeline._src.init.sample import ColumnRoles
from tfx_sequences.pipeline._src.init.shapes import EvalSplit, Shape
from tfx_sequences.pipeline._src.init.steps import StepGuess
from tfx_sequences.pipeline._src.init.task import TaskGuess

_FEWEST_STEPS, _MOST_STEPS, _EPOCHS = 2000, 20_000, 3


class Proposal(NamedTuple):
    """A set of guesses that fit together, from which a config is written.

    Attributes:
        ties: The number of rows with the key and time of an earlier one.
        regrid: Regridder's options, if the rows need it.
    """

    roles: ColumnRoles
    step: StepGuess
    ties: int
    regrid: dict[str, Any] | None
    task: TaskGuess
    shape: Shape
    split: EvalSplit

    @property
    def steps(self) -> int:
        """The most training steps, which grow with the rows."""
        steps = _EPOCHS * self.roles.rows.table.rows / self.shape.shift / ModelOptions().batch_size
        return int(np.clip(round(steps, -3), _FEWEST_STEPS, _MOST_STEPS))


class _Dumper(yaml.SafeDumper):
    def _text(self, value: str) -> yaml.Node:
        """Uses double quotes for control characters, since no other style escapes them."""
        style = None if value.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper._text)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(yaml=_inline, comment=_comment)
    return environment.from_string(Path(__file__).with_name("config.yaml.jinja").read_text("utf-8"))


def config_text(proposal: Proposal, name: str, input_base: str) -> str:
    rows = proposal.roles.rows
    data, label_name = {"input_base": input_base, **rows.options}, free_name("label", rows.types)
    return _template().render(
        proposal._asdict(),
        rows=rows,
        name=name,
        data=data,
        label_name=label_name,
        steps=proposal.steps,
    )


def _inline(value: Any) -> str:
    """Formats a value as YAML on one line, whatever characters it holds."""
    text = yaml.dump(
        [value],
        Dumper=_Dumper,
        default_flow_style=True,
        allow_unicode=True,
        sort_keys=False,
        width=sys.maxsize,
    )
    return text.strip()[1:-1]


def _comment(text: str) -> str:
    """Escapes the characters that could end a comment."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
