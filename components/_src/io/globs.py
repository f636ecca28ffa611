"""Matches paths against glob patterns. Every pattern that this package takes is read here.

The syntax is TensorFlow's. `*`, `?` and `[a-c]` match within one name of a path. Unlike in Python's
`fnmatch`, a backslash escapes a character, and `[^a]` means the same as `[!a]`.
"""

import fnmatch
import functools
import re
from collections.abc import Callable

# Finds what TensorFlow and Beam would misread in a plain path: wildcards, and bytes beyond UTF-8.
MISREAD = re.compile(r"[*?[\\\ud800-\udfff]")

_SPECIAL = re.compile(r"[*?\[\\]")
_ESCAPE_OR_SET = re.compile(r"\\(?P<escaped>.)|\[(?P<negated>[!^]?)(?P<members>\]?[^\]]*)\]", re.S)


def is_pattern(text: str) -> bool:
    return bool(_SPECIAL.search(text))


def fixed_prefix(pattern: str) -> str:
    """Returns the folders before a pattern's first wildcard, with the slash that follows them."""
    start = _SPECIAL.split(pattern)[0]
    return start[: start.rfind("/") + 1]


def matches(pattern: str, path: str) -> bool:
    """Tells whether each name of a path matches the same part of a pattern."""
    parts, names = pattern.split("/"), path.split("/")
    return len(parts) == len(names) and all(
        map(fnmatch.fnmatchcase, names, map(_for_python, parts))
    )


def matches_as_in_shell(pattern: str, path: str, is_hidden: Callable[[str], object]) -> bool:
    """Like `matches`, but `**` stands for any folders, and a name always matches itself.

    Args:
        is_hidden: tells which names no wildcard may begin. A folder's name comes with its slash.
    """
    if not pattern or not path:
        return pattern == path
    part, _, later_parts = pattern.partition("/")
    name, slash, later_names = path.partition("/")
    if part == "**":
        return matches_as_in_shell(later_parts or "*", path, is_hidden) or (
            not is_hidden(name + slash) and matches_as_in_shell(pattern, later_names, is_hidden)
        )
    if part.startswith(("*", "?", "[")) and is_hidden(name + slash):
        return False
    fits = name == part or matches(part, name)
    return fits and matches_as_in_shell(later_parts, later_names, is_hidden)


@functools.lru_cache(maxsize=256)
def _for_python(part: str) -> str:
    def rewrite(found: re.Match[str]) -> str:
        if escaped := found["escaped"]:
            return f"[{escaped}]" if escaped in "*?[" else escaped
        return f"[{'!' if found['negated'] else ''}{found['members']}]"

    return _ESCAPE_OR_SET.sub(rewrite, part)
