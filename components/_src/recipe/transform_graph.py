"""Applies a Transform's graph to examples, and finds the roles of its outputs."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import object_store
from tfx_sequences._src.options.window import KNOWN, MASK
from tfx_sequences._src.recipe.stored import Feature, Role, StoredRecipe
from tfx_sequences._src.tf_ops.graph import trace

_VALUES_TRIED = 8


class TransformGraph:
    """Wraps a `transform_graph` artifact.

    Attributes:
        reads: the feature spec of its inputs.
        writes: the feature spec of its outputs.
        was_applied: whether the Trainer's files hold its outputs already.
    """

    def __init__(self, path: str, was_applied: bool = False) -> None:
        import tensorflow_transform as tft  # It loads Beam, which nothing else here needs.

        output = tft.TFTransformOutput(object_store.for_reading(path))
        self.reads = output.raw_feature_spec()
        self._layer = output.transform_features_layer()
        self.writes = output.transformed_feature_spec()
        self.was_applied = was_applied

    @property
    def resources(self) -> list[Any]:
        """Its tables and files, which an exported model must keep.

        Their layer is a Keras model, and saving that would trace it anew, which takes seconds.
        """
        return list(tf.train.TrackableView.children(self._layer).values())

    def apply(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Computes those outputs that the features of this batch are enough for."""
        given = {name: self._as_read(name, batch[name]) for name in self.reads if name in batch}
        return dict(self._layer(given))

    def _as_read(self, name: str, values: Any) -> Any:
        wants_sparse = isinstance(self.reads[name], tf.io.VarLenFeature)
        if wants_sparse and not isinstance(values, tf.SparseTensor):
            is_ragged = isinstance(values, tf.RaggedTensor)
            return (values if is_ragged else tf.RaggedTensor.from_tensor(values)).to_sparse()
        return values

    def outputs_from(self, names: Collection[str]) -> set[str]:
        """Returns the outputs that depend on no other features than these."""
        spec = {name: form for name, form in self.reads.items() if name in names}
        found: set[str] = set()

        def note_outputs(records: tf.Tensor) -> None:
            found.update(self.apply(tf.io.parse_example(records, spec)))

        if spec:
            trace(note_outputs, tf.TensorSpec([None], tf.string))
        return found

    def keeps(self, name: str, values: Sequence[Any]) -> bool:
        """Tells whether these values of a feature pass through unchanged, within float32."""
        form = self.reads.get(name)
        if not isinstance(form, tf.io.FixedLenFeature):
            return False
        given = tf.stack([tf.fill(form.shape, tf.constant(v, form.dtype)) for v in values])
        output = self.apply({name: given}).get(name)
        if output is None or (output.dtype == tf.string) != (form.dtype == tf.string):
            return False
        if form.dtype != tf.string:
            given, output = tf.cast(given, tf.float32), tf.cast(output, tf.float32)
        return given.numpy().ravel().tolist() == output.numpy().ravel().tolist()

    def _vocabulary_of(self, name: str, recipe: StoredRecipe) -> str | None:
        """A feature stays categorical if the Transform passes its values through."""
        feature = recipe.features.get(name)
        if not feature or not feature.vocabulary:
            return None
        values = recipe.vocabulary(feature.vocabulary).values
        tried = [*values[:_VALUES_TRIED].tolist(), *values[-_VALUES_TRIED:].tolist()]
        is_kept = self.writes[name].dtype == self.reads.get(name, self.writes[name]).dtype
        if not is_kept or (tried and not self.keeps(name, tried)):
            return None
        if feature.is_padded_with_0 and MASK in recipe.features and MASK not in self.writes:
            raise DataError(f"the Transform should pass {MASK!r} through, as it does {name!r}.")
        return feature.vocabulary

    def features(self, recipe: StoredRecipe, length: int, horizon: int) -> dict[str, Feature]:
        """Describes its outputs, together with the labels and the weight of the stored examples."""
        stored = recipe.features
        for name in self.reads.keys() - stored.keys():
            if isinstance(self.reads[name], tf.io.FixedLenFeature):
                raise DataError(
                    f"the Transform reads {name!r}, which the Trainer's examples lack. "
                    "Give both the same examples."
                )
        supervision = {name: f for name, f in stored.items() if f.role in ("answer", "weight")}
        ignored = {name for name, feature in stored.items() if feature.role == "ignored"}
        servable = self.outputs_from(stored.keys() - supervision.keys() - ignored)
        features = {
            n: f for n, f in supervision.items() if n in self.writes or not self.was_applied
        }
        for name in dict.fromkeys([*stored, *sorted(self.writes)]):
            if name not in self.writes or (name in supervision and supervision[name].future_of):
                continue
            form = self.writes[name]
            shape = list(form.shape) if isinstance(form, tf.io.FixedLenFeature) else None
            role = _role_of_output(name, shape or [], stored.get(name), length, horizon)
            number_type = "int" if form.dtype.is_integer else "float"
            features[name] = Feature(
                role=role if name in servable or name in supervision else "ignored",
                type="text" if form.dtype == tf.string else number_type,
                width=None if shape is None else math.prod(shape),
                vocabulary=self._vocabulary_of(name, recipe),
                has_nan=name not in stored or stored[name].has_nan or stored[name].optional,
            )
        return features


def _role_of_output(
    name: str, shape: list[int], before: Feature | None, length: int, horizon: int
) -> Role:
    """Keeps the role of the input of that name if the shape suits it, or goes by the shape."""
    if before:
        rows = {"history": length, "known": horizon}.get(before.role)
        return "static" if rows and math.prod(shape) % rows else before.role
    if name.startswith(KNOWN) and shape[:1] == [horizon]:
        return "known"
    return "history" if shape[:1] == [length] and length > 1 else "static"
