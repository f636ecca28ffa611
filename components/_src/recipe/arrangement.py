"""Features as a model takes them: side by side as channels, in a tensor for each role."""

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.tensors import DTYPES
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.recipe.filling import filled
from tfx_sequences._src.recipe.roles import INPUT_ROLES, Role
from tfx_sequences._src.recipe.stored import Feature

_logger = logging.getLogger("tfx_sequences")


def parsed_as(feature: Feature) -> Any:
    """How `tf.io.parse_example` reads a feature."""
    dtype = DTYPES[feature.type or "float"]
    if feature.is_dense:
        return tf.io.FixedLenFeature([feature.width], dtype)
    return tf.io.RaggedFeature(dtype)


@dataclasses.dataclass(frozen=True)
class Arrangement:
    """Which features make a model's inputs, answers and weights.

    Attributes:
        length, horizon: the rows of the history and of the horizon.
        resampled_by: the label that Oversampler was given, if any.
        named: the features that the user has asked for by name.
        keeps_nan: whether the model handles missing values itself.
    """

    features: Mapping[str, Feature]
    length: int
    horizon: int
    resampled_by: str | None
    named: frozenset[str]
    keeps_nan: bool = False

    def _with_role(self, role: Role) -> list[str]:
        return [name for name, feature in self.features.items() if feature.role == role]

    @functools.cached_property
    def input_names(self) -> dict[Role, list[str]]:
        """For each input that there is, its features in order."""
        by_role = {role: self._with_role(role) for role in INPUT_ROLES}
        names = [name for some in by_role.values() for name in some]
        texts = [name for name in names if self.features[name].type == "text"]
        if wanted := [name for name in texts if name in self.named]:
            raise DataError(
                f"the input {listed(wanted)} is text, but a model takes numbers. Turn it into "
                "numbers with a Transform or FilterMapper, or leave it out, as in "
                f'with_roles({{{wanted[0]!r}: "ignored"}}).'
            )
        if texts:
            _logger.warning("Recipe: %s is text, so it is no input.", listed(texts))
        numbers = {role: [n for n in some if n not in texts] for role, some in by_role.items()}
        if not any(numbers.values()):
            raise DataError("no feature is left for the model to learn from.")
        return {role: some for role, some in numbers.items() if some}

    @functools.cached_property
    def answer_names(self) -> list[str]:
        """The label if there is one, and else all targets."""
        answers = self._with_role("answer")
        labels = [name for name in answers if not self.features[name].future_of]
        if self.resampled_by in labels:
            return [self.resampled_by]
        if len(labels) > 1:
            raise DataError(
                f"{listed(labels)} could each be the label. Pass the others to with_roles, "
                f'as in with_roles({{{labels[-1]!r}: "ignored"}}).'
            )
        if not answers:
            raise DataError(
                "no feature is an answer. Give SequenceWindower targets or a label, "
                'or name one, as in with_roles({"fault": "answer"}).'
            )
        return labels or answers

    @property
    def is_forecast(self) -> bool:
        return self.features[self.answer_names[0]].future_of is not None and self.horizon > 0

    @property
    def weight_name(self) -> str | None:
        return next(reversed(self._with_role("weight")), None)

    def rows_of(self, role: Role) -> list[int]:
        """The time axis that features of this role have, if they have one."""
        if role == "answer":
            return [self.horizon] if self.is_forecast else []
        return {"history": [self.length], "known": [self.horizon]}.get(role, [])

    def channels_of(self, name: str) -> int:
        feature = self.features[name]
        rows = math.prod(self.rows_of(feature.role))
        if feature.width is None:
            raise DataError(
                f"feature {name!r} varies in length. Pad it with FilterMapper or a Transform, "
                f'or leave it out, with with_roles({{{name!r}: "ignored"}}).'
            )
        if not rows or feature.width % rows:
            raise DataError(
                f"feature {name!r} has {feature.width} values, which do not fit the {rows} rows "
                f"of the role {feature.role!r}."
            )
        return feature.width // rows

    def shape_of(self, role: Role, names: list[str]) -> list[int]:
        return [*self.rows_of(role), sum(map(self.channels_of, names))]

    def inputs(self, batch: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        return {role: self._input(batch, names) for role, names in self.input_names.items()}

    def _input(self, batch: Mapping[str, Any], names: list[str]) -> tf.Tensor:
        values = self._joined(batch, names)
        if self.keeps_nan:
            return values
        features = [self.features[n] for n in names for _ in range(self.channels_of(n))]
        return filled(values, [feature.has_nan or feature.optional for feature in features])

    def weights(self, batch: Mapping[str, Any]) -> tf.Tensor | None:
        return self._joined(batch, [self.weight_name])[:, 0] if self.weight_name else None

    def answers(self, batch: Mapping[str, Any]) -> tf.Tensor:
        """Targets as float32. A label keeps its type."""
        if self.is_forecast:
            return self._joined(batch, self.answer_names)
        return tf.concat([self._shaped(batch, name) for name in self.answer_names], axis=1)

    def _joined(self, batch: Mapping[str, Any], names: list[str]) -> tf.Tensor:
        return tf.concat([tf.cast(self._shaped(batch, n), tf.float32) for n in names], axis=-1)

    def _shaped(self, batch: Mapping[str, Any], name: str) -> tf.Tensor:
        feature, values = self.features[name], batch[name]
        shape = self.shape_of(feature.role, [name])
        if isinstance(values, tf.RaggedTensor):  # Some windows lack it.
            if feature.type != "text":
                values = tf.cast(values, tf.float32)
            blank = "" if feature.type == "text" else math.nan
            values = values.to_tensor(blank, shape=[None, feature.width])
        return tf.reshape(values, [-1, *shape])
