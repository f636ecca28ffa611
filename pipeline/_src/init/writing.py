"""A proposal as a commented config."""

import sys
from pathlib import Path
from typing import Any

import jinja2
import yaml

from tfx_sequences.pipeline._src.init.proposal import Proposal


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
