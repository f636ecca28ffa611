"""What each feature of a window is to a model."""

import enum
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from tfx_sequences._src.options.base import Options
from tfx_sequences._src.options.window import END, FUTURE, START


class Role(enum.Enum):
    INPUT = "input"  # What a model learns from.
    KEY = "key"  # Names the window's sequence.
    TIME = "time"  # Says where in its sequence the window lies.
    ANSWER = "answer"  # The truth: a label, or future values.
    WEIGHT = "weight"  # How much the window counts in training.
    HIDDEN = "hidden"  # Kept from the model for another reason.

    @property
    def is_sent_to_model(self) -> bool:
        """Whether whoever asks for a prediction can be expected to send such a feature."""
        return self in (Role.INPUT, Role.KEY, Role.TIME)


class Roles(Options):
    """The features that are not plain inputs. Users' functions get these fields as a dict.

    Attributes:
        answer: what the model learns to predict.
        weight: each window's weight in training, if there is one.
        hidden: all that must be kept from the model: labels, the weight, and `ignore`.
        ignore: what the user keeps from the model.
        sequence_keys: those that only name a sequence, and are no static features.
    """

    answer: str
    weight: str | None = None
    hidden: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    # A field named `keys` would make Python take this for a mapping.
    sequence_keys: tuple[str, ...] = Field(default=(), alias="keys")

    def of(self, feature: str) -> Role:
        if feature == self.answer or feature.startswith(FUTURE):
            return Role.ANSWER
        if feature == self.weight:
            return Role.WEIGHT
        if feature in self.hidden or feature in self.ignore:
            return Role.HIDDEN
        if feature in (START, END):
            return Role.TIME
        if feature in self.sequence_keys:
            return Role.KEY
        return Role.INPUT

    @property
    def needed_by_loss(self) -> list[str]:
        """The answer and any weight, which must reach the Trainer unchanged."""
        return [self.answer, self.weight] if self.weight else [self.answer]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Roles":
        """Reads what `to_dict` gave, from a dict that may hold other things too."""
        names = [field.alias or name for name, field in cls.model_fields.items()]
        return cls.parse({name: values[name] for name in names})
