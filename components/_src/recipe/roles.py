"""The roles that a feature can have for a model, and those that SequenceWindower assigns."""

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
    "answer",  # What the model predicts: a label, or a target's values over the horizon.
    "weight",  # How much an example counts in training.
    "statistic",  # A centre or a scale that normalising added.
    "ignored",
]
INPUT_ROLES: tuple[Role, ...] = ("history", "known", "static")


class FeatureRole(NamedTuple):
    """A feature's role.

    Attributes:
        future_of: the feature whose values over the horizon it holds, if it holds any.
    """

    role: Role
    future_of: str | None = None


def role_by_name(name: str) -> FeatureRole:
    """Guesses the role of a feature that no step has described, as in windows made elsewhere."""
    if name.startswith(FUTURE):
        return FeatureRole("answer", name.removeprefix(FUTURE))
    return FeatureRole("time" if name in (START, END) else "static")


def roles_of_windows(options: WindowOptions, columns: Iterable[str]) -> dict[str, FeatureRole]:
    """Returns the role of each feature that SequenceWindower writes for rows with these columns."""
    roles = dict.fromkeys(options.sequence_key, FeatureRole("key"))
    roles.update(dict.fromkeys([START, END], FeatureRole("time")))
    calendar = [CALENDAR + name for name in options.calendar]
    history = [*options.features_among(columns), *calendar, MASK]
    roles.update(dict.fromkeys(history, FeatureRole("history")))
    roles.update(
        {KNOWN + name: FeatureRole("known", name) for name in (*options.known_future, *calendar)}
    )
    roles.update(dict.fromkeys(options.static_features, FeatureRole("static")))
    roles.update({FUTURE + name: FeatureRole("answer", name) for name in options.targets})
    if options.label:
        roles[options.label_name] = FeatureRole("answer")
    return roles
