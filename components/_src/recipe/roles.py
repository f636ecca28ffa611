"""The roles that a feature can have for a model."""

from typing import Literal, NamedTuple

from tfx_sequences._src.options.window import (
    END,
    FUTURE,
    START,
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
