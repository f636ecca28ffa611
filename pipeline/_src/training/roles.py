"""What the config says of each feature, before there is any data or recipe to ask."""

import enum
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from tfx_sequences._src.options.base import Options
from tfx_sequences._src.options.window import END, FUTURE, START


class Use(enum.Enum):
    INPUT = "input"  # What the model learns from.
    PLACE = "place"  # A key or a time, which says where a window lies.
    ANSWER = "answer"
    WEIGHT = "weight"
    HIDDEN = "hidden"


class Roles(Options):
    """The features that are not plain inputs. Users' functions get these fields as a dict.

    Attributes:
        answer: what the model learns to predict.
        more_answers: of a forecast with several targets, those after the first.
        weight: each window's weight in training, if there is one.
        hidden: all that must be kept from the model: labels, the weight, and `ignore`.
        ignore: what the user keeps from the model.
        sequence_keys: those that only name a sequence, and are no static features.
        future_inputs: the features named `future_*` that are no answers. Without a filter, which
            may add answers under such names, that is `"all"` but the hidden ones.
    """

    answer: str
    more_answers: tuple[str, ...] = ()
    weight: str | None = None
    hidden: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    # A field named `keys` would make Python take this for a mapping.
    sequence_keys: tuple[str, ...] = Field(default=(), alias="keys")
    future_inputs: Literal["all"] | tuple[str, ...] = ()

    def of(self, feature: str) -> Use:
        if feature in self.answers:
            return Use.ANSWER
        if feature == self.weight:
            return Use.WEIGHT
        if feature in self.hidden or feature in self.ignore or self.hides_by_name(feature):
            return Use.HIDDEN
        if feature in (START, END, *self.sequence_keys):
            return Use.PLACE
        return Use.INPUT

    def hides_by_name(self, feature: str) -> bool:
        is_input = self.future_inputs == "all" or feature in self.future_inputs
        return feature.startswith(FUTURE) and not is_input

    @property
    def answers(self) -> tuple[str, ...]:
        return (self.answer, *self.more_answers)

    @property
    def needed_by_loss(self) -> list[str]:
        """The answers and any weight, which must reach the Trainer unchanged."""
        return [*self.answers, self.weight] if self.weight else [*self.answers]

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Roles":
        """Reads what `to_dict` gave, from a dict that may hold other things too."""
        names = [field.alias or name for name, field in cls.model_fields.items()]
        return cls.parse({name: values[name] for name in names if name in values})
