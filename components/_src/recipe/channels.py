"""Arranges features as a model takes them: as channels, side by side, in one tensor a role.

A categorical feature is an input of its own, under its own name.
"""

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.tensors import DTYPES
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.recipe.categories import CategoryLookup
from tfx_sequences._src.recipe.stored import INPUT_ROLES, Feature, Role

_logger = logging.getLogger("tfx_sequences")


def feature_spec(feature: Feature) -> Any:
    """Returns the spec with which `tf.io.parse_example` reads a feature."""
    dtype = DTYPES[feature.type or "float"]
    if feature.is_dense:
        return tf.io.FixedLenFeature([feature.width], dtype)
    return tf.io.RaggedFeature(dtype)


@dataclasses.dataclass(frozen=True)
class ChannelMap:
    """Maps features to the channels of a model's inputs, labels and weights.

    Attributes:
        length, horizon: the rows of the history and of the horizon.
        resampled_by: the label that Oversampler was given, if any.
        named: the features that the user has named in an option or in `with_roles`.
        lookup: numbers the categorical features' values.
        keeps_nan: whether the model handles missing values itself.
    """

    features: Mapping[str, Feature]
    length: int
    horizon: int
    resampled_by: str | None
    named: frozenset[str]
    lookup: CategoryLookup
    keeps_nan: bool = False

    def _with_role(self, role: Role) -> list[str]:
        return [name for name, feature in self.features.items() if feature.role == role]

    @functools.cached_property
    def categorical(self) -> list[str]:
        """The inputs that are categories."""
        inputs = [name for role in INPUT_ROLES for name in self._with_role(role)]
        names = [name for name in inputs if self.features[name].vocabulary]
        if taken := set(names).intersection(INPUT_ROLES):
            raise DataError(
                f"the categorical feature {listed(taken)} is named like the model's input of that "
                "role. Rename its column."
            )
        return names

    @property
    def features_read(self) -> list[str]:
        """The features that `inputs` reads."""
        numbers = [name for names in self.input_names.values() for name in names]
        needs_mask = any(map(self._is_masked, self.categorical)) and MASK not in numbers
        return [*numbers, *self.categorical, *[MASK] * needs_mask]

    def _is_masked(self, name: str) -> bool:
        """Tells whether only the mask tells a category's padding from the value 0."""
        return self.features[name].is_padded_with_0 and MASK in self.features

    @functools.cached_property
    def input_names(self) -> dict[Role, list[str]]:
        """The features of each float32 input, in the order of its channels."""
        by_role = {
            role: [name for name in self._with_role(role) if name not in self.categorical]
            for role in INPUT_ROLES
        }
        names = [name for some in by_role.values() for name in some]
        texts = [name for name in names if self.features[name].type == "text"]
        if wanted := [name for name in texts if name in self.named]:
            raise DataError(
                f"the input {listed(wanted)} is text, but a model takes numbers. List it in "
                "SequenceWindower's categorical, encode it in a Transform, or leave it out, as in "
                f'with_roles({{{wanted[0]!r}: "ignored"}}).'
            )
        if texts:
            _logger.warning("Recipe: %s is text, so it is no input.", listed(texts))
        numbers = {role: [n for n in some if n not in texts] for role, some in by_role.items()}
        if not (any(numbers.values()) or self.categorical):
            raise DataError("no feature is left for the model to learn from.")
        return {role: some for role, some in numbers.items() if some}

    @functools.cached_property
    def label_names(self) -> list[str]:
        """The features to predict: the label if there is one, and otherwise all targets."""
        predicted = self._with_role("answer")
        labels = [name for name in predicted if not self.features[name].future_of]
        if self.resampled_by in labels:
            return [self.resampled_by]
        if len(labels) > 1:
            raise DataError(
                f"{listed(labels)} could each be the label. Pass the others to with_roles, "
                f'as in with_roles({{{labels[-1]!r}: "ignored"}}).'
            )
        if not predicted:
            raise DataError(
                "there is nothing to predict. Give SequenceWindower targets or a label, "
                'or name one, as in with_roles({"fault": "answer"}).'
            )
        return labels or predicted

    @property
    def label_vocabulary(self) -> str | None:
        return self.features[self.label_names[0]].vocabulary

    @property
    def is_forecast(self) -> bool:
        return self.features[self.label_names[0]].future_of is not None and self.horizon > 0

    @property
    def weight_name(self) -> str | None:
        return next(reversed(self._with_role("weight")), None)

    def _time_axis(self, role: Role) -> list[int]:
        """Returns the length of this role's time axis, in a list that is empty if it has none."""
        if role == "answer":
            return [self.horizon] if self.is_forecast else []
        return {"history": [self.length], "known": [self.horizon]}.get(role, [])

    def channel_count(self, name: str) -> int:
        feature = self.features[name]
        rows = math.prod(self._time_axis(feature.role))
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
        """Returns the shape of the tensor that holds these features, without the batch axis."""
        return [*self._time_axis(role), sum(map(self.channel_count, names))]

    @functools.cached_property
    def input_specs(self) -> dict[str, tf.TensorSpec]:
        """The shape, without the batch axis, and the type of each of the model's inputs."""
        specs: dict[str, tf.TensorSpec] = {
            role: tf.TensorSpec(self.shape_of(role, names))
            for role, names in self.input_names.items()
        }
        for name in self.categorical:
            *rows, values = self.shape_of(self.features[name].role, [name])
            specs[name] = tf.TensorSpec(rows if rows and values == 1 else [*rows, values], tf.int64)
        return specs

    def inputs(self, batch: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        inputs: dict[str, tf.Tensor] = {}
        for role, names in self.input_names.items():
            values = self._concatenated(batch, names)
            features = [self.features[n] for n in names for _ in range(self.channel_count(n))]
            can_be_missing = [feature.has_nan or feature.optional for feature in features]
            inputs[role] = values if self.keeps_nan else _fill_gaps(values, can_be_missing)
        for name in self.categorical:
            numbers = self._numbered(batch, name)
            if self._is_masked(name):
                numbers *= tf.cast(tf.reshape(batch[MASK], [-1, self.length, 1]), tf.int64)
            inputs[name] = tf.reshape(numbers, [-1, *self.input_specs[name].shape])
        return inputs

    def _numbered(self, batch: Mapping[str, Any], name: str) -> tf.Tensor:
        values, vocabulary = self._reshaped(batch, name), self.features[name].vocabulary
        return self.lookup(vocabulary, values) if vocabulary else values

    def weights(self, batch: Mapping[str, Any]) -> tf.Tensor | None:
        return self._concatenated(batch, [self.weight_name])[:, 0] if self.weight_name else None

    def labels(self, batch: Mapping[str, Any]) -> tf.Tensor:
        """Returns the targets as float32, or the label in its own type or as a category."""
        if self.is_forecast:
            return self._concatenated(batch, self.label_names)
        return tf.concat([self._numbered(batch, name) for name in self.label_names], axis=1)

    def _concatenated(self, batch: Mapping[str, Any], names: list[str]) -> tf.Tensor:
        return tf.concat([tf.cast(self._reshaped(batch, n), tf.float32) for n in names], axis=-1)

    def _reshaped(self, batch: Mapping[str, Any], name: str) -> tf.Tensor:
        feature, values = self.features[name], batch[name]
        shape = self.shape_of(feature.role, [name])
        if isinstance(values, tf.RaggedTensor):  # Some windows lack it.
            if feature.type != "text":
                values = tf.cast(values, tf.float32)
            blank = "" if feature.type == "text" else math.nan
            values = values.to_tensor(blank, shape=[None, feature.width])
        return tf.reshape(values, [-1, *shape])


def _fill_gaps(values: tf.Tensor, can_be_missing: Sequence[bool]) -> tf.Tensor:
    """Fills NaN and infinities in `[batch, row, channel]` or `[batch, channel]` values.

    A gap takes the previous row's value, or the first value if it comes before that. A channel
    without any value in the window becomes 0, but stays NaN unless it `can_be_missing`: a model
    that has never seen such a 0 would take it for a reading.
    """

    def fill() -> tf.Tensor:
        defaults = tf.where(tf.math.is_inf(values) | can_be_missing, 0.0, values)
        if values.shape.rank == 2:
            return tf.where(tf.math.is_finite(values), values, defaults)
        series = tf.transpose(values, [0, 2, 1])
        return tf.transpose(_fill_along_rows(series, tf.transpose(defaults, [0, 2, 1])), [0, 2, 1])

    result = tf.cond(tf.reduce_all(tf.math.is_finite(values)), lambda: values, fill)
    return tf.ensure_shape(result, values.shape)


def _fill_along_rows(series: tf.Tensor, defaults: tf.Tensor) -> tf.Tensor:
    """Fills forwards and then backwards along the last axis. An empty series gets `defaults`."""
    finite = tf.math.is_finite(series)
    seen = tf.cumsum(tf.cast(finite, tf.int32), axis=-1)
    counts = seen[..., -1:]
    # All finite values go into one list, in which each series begins at its index in `starts`.
    values = tf.concat([series[finite], [0.0]], axis=0)
    starts = tf.reshape(tf.cumsum(tf.reshape(counts, [-1]), exclusive=True), tf.shape(counts))
    return tf.where(counts > 0, tf.gather(values, starts + tf.maximum(seen - 1, 0)), defaults)
