"""Patterns for one step of a path, as TensorFlow and TFX read them."""

import fnmatch
import re
from collections.abc import Callable

_SPECIAL = re.compile(r"[*?\[\\]")
_ESCAPE_OR_SET = re.compile(r"\\(?P<escaped>.)|\[(?P<negated>[!^]?)(?P<members>\]?[^\]]*)\]", re.S)


def is_pattern(step: str) -> bool:
    return bool(_SPECIAL.search(step))


def matcher(step: str) -> Callable[[str], object]:
    """Unlike in Python's patterns, `\\` escapes a character, and `[^a]` is the same as `[!a]`."""
    return re.compile(fnmatch.translate(_ESCAPE_OR_SET.sub(_for_python, step))).match


def _for_python(found: re.Match[str]) -> str:
    if escaped := found["escaped"]:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    return f"[{'!' if found['negated'] else ''}{found['members']}]"
