"""Chooses the eval split, and writes all the guesses as a commented config."""

import functools
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import yaml

from tfx_sequences._src.time.times import format_times
from tfx_sequences.pipeline._src.init.names import free_name
from tfx_sequences.pipeline._src.init.sample import ColumnRoles
from tfx_sequences.pipeline._src.init.steps import StepGuess
from tfx_sequences.pipeline._src.init.task import TaskGuess
from tfx_sequences.pipeline._src.init.timeline import Timeline

_EVAL_SHARE = 0.2


class EvalSplit(NamedTuple):
    """SequenceWindower's options for the eval split, and a sentence that explains them."""

    eval_from: Any
    for_each_sequence: bool
    reason: str


def splits_to_try(timeline: Timeline, step: StepGuess, *, is_whole: bool) -> list[EvalSplit]:
    """Returns the possible splits, best first."""
    times = timeline.times
    boundary = np.sort(times)[int(len(times) * (1 - _EVAL_SHARE))]
    usual_length = np.median(timeline.ends - timeline.starts + 1) * step.spread
    steps = max(1, int(usual_length * _EVAL_SHARE) - 1)
    distance = f"-{step.as_option(steps)}"
    if is_whole:
        at = _as_option(boundary, timeline)
        shared = EvalSplit(at, False, "The eval split is the newest fifth of the rows.")
    else:
        shared = EvalSplit(distance, False, "The eval split begins this far before the newest row.")
    if len(timeline.starts) == 1:
        return [shared]
    own = EvalSplit(distance, True, "The eval split is about a fifth of a typical sequence.")
    straddle = (times[timeline.starts] < boundary) & (times[timeline.ends] >= boundary)
    end_together = np.ptp(times[timeline.ends]) <= step.longest
    return [shared, own] if end_together or straddle.mean() >= 0.9 else [own, shared]


def _as_option(time: Any, timeline: Timeline) -> Any:
    if timeline.is_datetime:
        return format_times(np.array([time]))[0].as_py()
    return float(str(np.float32(time))) if isinstance(time, np.floating) else int(time)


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
    length: int
    split: EvalSplit

    @property
    def horizon(self) -> int:
        return 1 if self.task.classes else max(1, self.length // 4)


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
    rows, horizon = proposal.roles.rows, proposal.horizon
    data, label_name = {"input_base": input_base, **rows.options}, free_name("label", rows.types)
    return _template().render(
        proposal._asdict(), rows=rows, name=name, data=data, label_name=label_name, horizon=horizon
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
