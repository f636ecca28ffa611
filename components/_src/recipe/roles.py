"""What each feature is to a model."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from tfx_sequences._src.options.window import (
    CALENDAR,
    END,
    FUTURE,
    KNOWN,
    MASK,
    START,
    WindowOptions,
)

Role = Literal[
    "key",  # Names the sequence.
    "time",  # Says where in its sequence an example lies.
    "history",  # An input with values for each history row.
    "known",  # An input with values for each row of the horizon.
    "static",  # Any other input.
    "answer",  # The truth: a label, or a target's future.
    "weight",  # How much an example counts in training.
    "statistic",  # A centre or a scale that normalising added.
    "ignored",
]
INPUT_ROLES: tuple[Role, ...] = ("history", "known", "static")


class Part(NamedTuple):
    """The part that a feature plays.

    Attributes:
        future_of: the feature whose values over the horizon it holds, if it holds any.
    """

    role: Role
    future_of: str | None = None


def part_by_name(name: str) -> Part:
    """For features that no step has given a part, such as windows that were made elsewhere."""
    if name.startswith(FUTURE):
        return Part("answer", name.removeprefix(FUTURE))
    return Part("time" if name in (START, END) else "static")


def parts_of_windows(options: WindowOptions, columns: Iterable[str]) -> dict[str, Part]:
    """All that SequenceWindower writes, given the features of its rows."""
    parts = dict.fromkeys(options.sequence_key, Part("key"))
    parts.update(dict.fromkeys([START, END], Part("time")))
    calendar = [CALENDAR + name for name in options.calendar]
    history = [*options.features_among(columns), *calendar, MASK]
    parts.update(dict.fromkeys(history, Part("history")))
    parts.update({KNOWN + name: Part("known", name) for name in (*options.known_future, *calendar)})
    parts.update(dict.fromkeys(options.static_features, Part("static")))
    parts.update({FUTURE + name: Part("answer", name) for name in options.targets})
    if options.label:
        parts[options.label_name] = Part("answer")
    return parts
