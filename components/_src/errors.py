"""The errors that users see, and the phrases they share."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from typing import Any


class Error(ValueError):
    """A mistake in options or data. Its message is meant to be read without a traceback."""


class OptionError(Error):
    """An option is unknown, has a wrong value, or contradicts another."""


class DataError(Error):
    """The data is broken, ambiguous, or does not fit the options."""


@contextlib.contextmanager
def prefixed(subject: str) -> Iterator[None]:
    """Puts the name of a component or file before the message of any `Error`."""
    try:
        yield
    except Error as error:
        if not str(error).startswith(subject):
            error.args = (f"{subject}: {error}",)
        raise


def text(value: Any) -> str:
    """A feature value as text."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def quoted(value: Any) -> str:
    """A feature value as it is quoted in a message."""
    if not isinstance(value, str | bytes):
        return str(value)
    shown = text(value)
    return repr(shown if len(shown) <= 80 else shown[:77] + "...")


def listed(names: Iterable[Any], most: int = 50) -> str:
    shown = [quoted(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + more


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` does not exist, what comes nearest, and what does exist."""
    known = sorted(known)
    nearest = difflib.get_close_matches(name, known)
    nearest.sort(key=lambda other: sorted(other) != sorted(name))  # Swapped letters come first.
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"there is no {what} {name!r}.{hint} There are: {listed(known)}."


def check_limit(what: str, found: int, option: str, limit: int) -> None:
    if found > limit:
        raise DataError(
            f"{what}: {found:,}, above the limit of {limit:,}. If that is meant, raise {option}."
        )
