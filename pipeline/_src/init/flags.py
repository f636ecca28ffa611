"""The flags that the user gave to `init`, and the flags that its messages suggest."""

import dataclasses
import json
import shlex
from collections.abc import Container, Mapping, Sequence
from typing import Any


@dataclasses.dataclass(frozen=True)
class Flags:
    """The given flags. An entry of `key`, `time` or `known` may hold several names, with commas."""

    key: Sequence[str] = ()
    time: Sequence[str] = ()
    target: str | None = None
    label: str | None = None
    horizon: str | int | None = None
    known: Sequence[str] = ()
    quantiles: Sequence[float] = ()
    repeats: str | None = None
    absent: str | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def predicted(self) -> str | None:
        """The column that the user wants to predict, whether it is a target or a label."""
        return self.target or self.label

    def types_flag(self, more: Mapping[str, str]) -> str:
        """Formats `column_types` with more entries than the user gave."""
        return option_flag("column_types", {**self.options.get("column_types", {}), **more})


def column_list(typed: Sequence[str], columns: Container[str]) -> list[str]:
    """Returns the names in a flag's values. A column whose name holds a comma stays whole."""
    names: list[str] = []
    for text in typed:
        names += [text] if text in columns else [name.strip() for name in text.split(",")]
    return list(dict.fromkeys(names))


def flag(name: str, value: str) -> str:
    """Formats a flag so that it can be pasted into a shell."""
    return f"{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def option_flag(name: str, value: Any) -> str:
    """Formats one of the reader's options as a flag."""
    return flag("--option", f"{name}={json.dumps(value, ensure_ascii=False)}")


def key_flags(key: Sequence[str]) -> str:
    """Formats a whole key, since `--key` replaces the guess and part of one would merge series."""
    return " ".join(flag("--key", name) for name in key or ["none"])
