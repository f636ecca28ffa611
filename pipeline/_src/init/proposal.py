"""Where the eval split begins."""

import dataclasses
import sys
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
import yaml

from tfx_sequences._src.time.times import format_times
from tfx_sequences.pipeline._src.init.names import free_name
from tfx_sequences.pipeline._src.init.sample import TableSample
from tfx_sequences.pipeline._src.init.steps import TimeStep
from tfx_sequences.pipeline._src.init.task import TaskGuess
from tfx_sequences.pipeline._src.init.timeline import Timeline

_EVAL_SHARE = 0.2


class EvalSplit(NamedTuple):
    """SequenceWindower's options for it, and the reason, as a sentence."""

    eval_from: Any
    for_each_sequence: bool
    reason: str


def splits_to_try(
    timeline: Timeline, step: TimeStep, is_clock: bool, is_whole: bool
) -> list[EvalSplit]:
    """The better first."""
    times = timeline.times
    boundary = np.sort(times)[int(len(times) * (1 - _EVAL_SHARE))]
    usual_length = np.median(timeline.ends - timeline.starts + 1) * step.spread
    steps = max(1, int(usual_length * _EVAL_SHARE) - 1)
    distance = f"-{step.times(steps)}"
    if is_whole:
        at = format_times(np.array([boundary]))[0].as_py() if is_clock else _plain(boundary)
        shared = EvalSplit(at, False, "The newest fifth of the rows.")
    else:
        shared = EvalSplit(distance, False, "Counted back from the newest row of all.")
    if len(timeline.starts) == 1:
        return [shared]
    own = EvalSplit(distance, True, "About a fifth of a typical sequence.")
    straddle = (times[timeline.starts] < boundary) & (times[timeline.ends] >= boundary)
    end_together = np.ptp(times[timeline.ends]) <= step.longest
    return [shared, own] if end_together or straddle.mean() >= 0.9 else [own, shared]


def _plain(value: Any) -> Any:
    return float(str(np.float32(value))) if isinstance(value, np.floating) else int(value)


@dataclasses.dataclass(frozen=True)
class Proposal:
    """Guesses that fit together.

    Attributes:
        ties: rows with the key and time of an earlier one.
        regrid: Regridder's options, if the rows need it.
        notes: what was decided that the user may not expect, each with the way to change it.
    """

    rows: TableSample
    key: list[str]
    time: str
    step: TimeStep
    ties: int
    regrid: dict[str, Any] | None
    task: TaskGuess
    length: int
    split: EvalSplit
    notes: list[str]

    @property
    def horizon(self) -> int:
        return 1 if self.task.label else max(1, self.length // 4)

    @property
    def label_name(self) -> str:
        return free_name("label", self.rows.types)


class _Dumper(yaml.SafeDumper):
    def _text(self, value: str) -> yaml.Node:
        """Only between double quotes are line breaks and control characters escaped."""
        return self.represent_scalar("tag:yaml.org,2002:str", value, _style(value))

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper._text)


def config_text(proposal: Proposal, name: str, input_base: str) -> str:
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["yaml"] = _inline
    environment.filters["comment"] = _comment
    template = Path(__file__).with_name("config.yaml.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        name=name,
        data={"input_base": input_base, **proposal.rows.options},
        proposal=proposal,
        **{part: getattr(proposal, part) for part in ("rows", "step", "task", "split")},
    )


def _style(text: str) -> str | None:
    return None if text.isprintable() else '"'


def _inline(value: Any) -> str:
    """A value as YAML on one line, whatever characters it holds."""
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
    """Text that cannot end its comment."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
