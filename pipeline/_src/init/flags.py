"""What the user has settled on the command line."""

import dataclasses
import json
import shlex
from collections.abc import Container, Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Flags:
    """`key` and `time` are as typed: each entry is a name, or several with commas between."""

    key: Sequence[str] = ()
    time: Sequence[str] = ()
    target: str | None = None
    label: str | None = None
    repeats: str | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def answer(self) -> str | None:
        return self.target or self.label


def column_list(typed: Sequence[str], columns: Container[str]) -> list[str]:
    """The names in a flag's values. A column whose name holds a comma stays whole."""
    names: list[str] = []
    for text in typed:
        names += [text] if text in columns else [name.strip() for name in text.split(",")]
    return list(dict.fromkeys(names))


def flag(name: str, value: str) -> str:
    """A flag as advice, ready to be pasted into a shell."""
    return f"{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def option_flag(name: str, value: Any) -> str:
    """A reader option as advice."""
    return flag("--option", f"{name}={json.dumps(value, ensure_ascii=False)}")


def key_flags(key: Sequence[str]) -> str:
    """Advice names the whole key: `--key` replaces the guess, and a part would merge series."""
    return " ".join(flag("--key", name) for name in key or ["none"])
