"""The training plan: all that is decided before the Trainer starts."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from tfx_sequences._src.options.base import Count, Options
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences.pipeline._src.config.model import ModelOptions
from tfx_sequences.pipeline._src.tasks.options import TaskOptions
from tfx_sequences.pipeline._src.training.roles import Roles

# The options of the `model` section that each run on a cluster may set anew.
RUN_PARAMETERS = ("steps", "batch_size", "learning_rate")


class RawFeature(Options):
    """A feature before it was normalised, as BatchNormalizer's report describes it.

    Attributes:
        width: its values in each window, unless that varies.
        missing: how many windows lack it.
    """

    type: str | None
    width: Count | None
    missing: Count


class ClassCount(Options):
    """A class's training windows, before and after resampling."""

    before: Count
    after: Count


class Plan(Options):
    """What to train, and what was done to the data on its way to the Trainer.

    A user's `run_fn` gets this as the dict `fn_args.hyperparameters`, so its JSON is public.

    Attributes:
        gpus: how many the Trainer must find.
        checkpoints: a folder that outlives an attempt at training, if there is one.
        normalize: BatchNormalizer's options, if it ran.
        raw_features: what BatchNormalizer was given, if it ran.
        statistics: its `statistics.json`, if it fitted any.
        classes: the counts by class, if Oversampler resampled by the answer.
        recipe: the last step's `recipe.json`, if the Trainer's files are not that step's: for a
            user's `run_fn` they are Transform's, and for the built-in one they may be raw.
    """

    roles: Roles
    task: TaskOptions
    model: ModelOptions
    gpus: Count
    checkpoints: str | None
    normalize: NormalizeOptions | None = None
    raw_features: dict[str, RawFeature] = Field(default_factory=dict)
    statistics: dict[str, Any] | None = None
    classes: dict[str, ClassCount] | None = None
    recipe: dict[str, Any] | None = None

    def to_json(self) -> str:
        """One object, with the roles' fields beside the others, and none that was never set."""
        others = self.model_dump(include=self.model_fields_set - {"roles"})
        return json.dumps({**self.roles.to_dict(), **others})

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Plan":
        """Reads what `to_json` wrote, once that is parsed."""
        others = {name: value for name, value in values.items() if name in cls.model_fields}
        return cls.parse({"roles": Roles.from_dict(values), **others})

    def updated(self, **fields: Any) -> "Plan":
        """A checked copy in which these fields are set."""
        kept = {name: getattr(self, name) for name in self.model_fields_set}
        return self.parse({**kept, **fields})
