"""The errors that users see, and the functions that format their messages."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any


class Error(ValueError):
    """A mistake in options or data. Its message is meant to be read without a traceback.

    Code that reacts to an error reads these attributes, and never the message.

    Attributes:
        column: The column that caused the error, if there is one.
        value: The cell or line that caused it, as it was written.
        remedies: Each option that can settle it, with the candidate values that are known. For an
            option that is set per column, such as `column_types`, they are values for `column`.
    """

    def __init__(
        self,
        *args: object,
        column: str | None = None,
        value: str | bytes | None = None,
        remedies: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        super().__init__(*args)
        self.column, self.value, self.remedies = column, value, remedies or {}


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
    """Returns a feature value as a string. Bytes that are not UTF-8 are escaped."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def quoted(value: Any) -> str:
    """Formats a feature value for a message. Text is quoted, and shortened if it is long."""
    if not isinstance(value, str | bytes):
        return str(value)
    shown = text(value)
    return repr(shown if len(shown) <= 80 else shown[:77] + "...")


def listed(names: Iterable[Any], most: int = 50) -> str:
    """Formats up to `most` values for a message, and counts the rest."""
    shown = [quoted(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return (", ".join(shown[:most]) or "none") + more


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Says that `name` does not exist, which name comes nearest, and which names do exist."""
    known = sorted(known)
    nearest = difflib.get_close_matches(name, known)
    nearest.sort(key=lambda other: sorted(other) != sorted(name))  # Swapped letters come first.
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"there is no {what} {name!r}.{hint} There are: {listed(known)}."


def check_limit(what: str, found: int, option: str, limit: int) -> None:
    """Raises a `DataError` that names `option` if `found` is above `limit`."""
    if found > limit:
        raise DataError(
            f"{what}: {found:,}, above the limit of {limit:,}. If that is meant, raise {option}.",
            remedies={option: [found]},
        )
