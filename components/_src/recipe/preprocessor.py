"""Turns serialised examples into a model's tensors, in the same way for training and serving."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.tensors import DTYPES
from tfx_sequences._src.columnar.vocabulary import MISSING
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import KNOWN, MASK
from tfx_sequences._src.packed.layout import Normalization
from tfx_sequences._src.recipe.categories import CategoryLookup
from tfx_sequences._src.recipe.channels import ChannelMap, feature_spec
from tfx_sequences._src.recipe.inheritance import future_features_of
from tfx_sequences._src.recipe.stored import INPUT_ROLES, Feature, Role, StoredRecipe, assign_roles
from tfx_sequences._src.recipe.training_statistics import check_exact
from tfx_sequences._src.recipe.transform_graph import TransformGraph
from tfx_sequences._src.recipe.window_files import Reading, open_files
from tfx_sequences._src.tf_ops.graph import asserted


class NormalizerChain:
    """Repeats all of a recipe's BatchNormalizer steps, in order.

    Attributes:
        raw_features: the features as they were before the first of them.
        reads, adds: the features that they read, and the centres and scales that they add.
    """

    def __init__(self, recipe: StoredRecipe) -> None:
        subject = NormalizeOptions.SUBJECT
        later = list(itertools.dropwhile(lambda step: step.component != subject, recipe.steps))
        self.raw_features = later[0].inputs if later else recipe.features
        self.reads: list[str] = []
        self.adds: list[str] = []
        self._steps: list[Normalization] = []
        for step in (step for step in later if step.component == subject):
            futures = future_features_of(step.inputs, NormalizeOptions.parse(step.options))
            self._steps.append(Normalization(step.options, futures, step.learnt.get("statistics")))
            self.reads += [*self._steps[-1].reads, *step.inputs.keys() & {MASK}]
            self.adds += self._steps[-1].adds
        self._features = recipe.features
        self._before = recipe.steps[: -len(later)][-1:]
        self._others = [step for step in later if step.component != subject]

    def changed_later(self, names: Collection[str]) -> bool:
        """Tells whether a step after the first BatchNormalizer changes any of these features."""
        return any(set(names) & set(step.learnt.get("changed", ())) for step in self._others)

    def raw_names(self, wanted: Collection[str]) -> list[str]:
        """Returns the features that a raw window needs for the `wanted` ones to be computed."""
        names = {*wanted, *self.reads}
        for step in self._others:
            changed = names & set(step.learnt.get("changed", ()))
            if changed or step.component not in ("FilterMapper", "Oversampler"):
                what = f"changes {listed(sorted(changed))}" if changed else "comes"
                raise DataError(
                    f"{step.component} {what} after BatchNormalizer, which a model that takes raw "
                    f"windows cannot repeat. Put {step.component} before BatchNormalizer."
                )
        return sorted(names.difference(self.adds))

    def apply(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        for step in self._steps:
            batch = step.apply(batch)
        return batch

    def assert_raw(self, examples: tf.Tensor) -> tf.Tensor:
        """Passes serialised examples through, or fails if they are normalised already."""
        added = (name for name in self.adds if name in self._features)
        if not (marker := next(added, None)):
            return examples
        form = tf.io.VarLenFeature(DTYPES[self._features[marker].type or "float"])
        markers = tf.io.parse_example(examples, {marker: form})[marker].values
        source = f": the examples output of {self._before[0].component}" if self._before else ""
        return asserted(  # Without quotes, which TensorFlow would escape.
            examples,
            tf.size(markers) > 0,
            f"These examples have the feature {marker}, so they are normalised already, but this "
            "model normalises raw windows itself. Give the Evaluator or BulkInferrer the "
            f"channel that BatchNormalizer was given{source}.",
        )


_MISSING_LABEL = (
    "some windows have no {}, or one that is NaN or infinite. Drop them with SequenceWindower's "
    'missing_targets="drop", or if infinite with FilterMapper. If the loss leaves them out, use '
    "recipe.expecting_nan()."
)
_MISSING_WEIGHT = "some windows have no weight {!r}, or one that is NaN or infinite. Drop them."
_UNSEEN_CLASS = "the label has a value that no training window has. Pass allow_unseen=True."


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """Parses examples, normalises them if they are raw, applies any Transform, and arranges them.

    Attributes:
        stored: describes the examples as they are before the Transform.
        channels: describes them as they are after it.
        raw: the files' own recipe, if they have yet to go through `stored`'s BatchNormalizer.
    """

    stored: StoredRecipe
    transform: TransformGraph | None
    channels: ChannelMap
    raw: StoredRecipe | None

    @classmethod
    def of(
        cls, stored: StoredRecipe, transform: TransformGraph | None, raw: StoredRecipe | None = None
    ) -> "Preprocessor":
        windows, resampling = stored.window_options, stored.last(ResampleOptions.SUBJECT)
        length, horizon = (windows.length, windows.horizon_rows) if windows else (0, 0)
        features = stored.features
        if transform:
            features = transform.features(stored, length, horizon)
        resampled_by = resampling.options.get("label") if resampling else None
        named: frozenset[str] = frozenset()
        if windows:
            known = [KNOWN + name for name in windows.known_future]
            named = frozenset([*(windows.features or ()), *windows.static_features, *known])
        channels = ChannelMap(
            features, length, horizon, resampled_by, named, CategoryLookup(stored)
        )
        return cls(stored, transform, channels, raw)

    def keeping_nan(self) -> "Preprocessor":
        channels = dataclasses.replace(self.channels, keeps_nan=True)
        return dataclasses.replace(self, channels=channels)

    def with_roles(self, roles: Mapping[str, Role]) -> "Preprocessor":
        channels = dataclasses.replace(
            self.channels,
            features=assign_roles(self.channels.features, roles),
            named=self.channels.named.union(roles),
        )
        return dataclasses.replace(self, stored=self.stored.with_roles(roles), channels=channels)

    @functools.cached_property
    def normalizers(self) -> NormalizerChain:
        return NormalizerChain(self.stored)

    def check_precision(self) -> None:
        """Refuses inputs and targets that float32 would blur, unless a Transform changes them."""
        features = self.stored.features
        inputs = [name for names in self.channels.input_names.values() for name in names]
        if transform := self.transform:
            blurred = {name: f.blurred for name, f in features.items() if f.blurred}
            inputs = [n for n in inputs if n in blurred and transform.keeps(n, [blurred[n]])]
        check_exact(features, inputs)
        check_exact(features, [n for n in self.stored.with_role("answer") if features[n].future_of])

    def spec_of(self, name: str, feature: Feature) -> Any:
        """Returns the spec with which the Transform reads a feature, or else our own."""
        spec = self.transform.reads.get(name) if self.transform else None
        if isinstance(spec, tf.io.VarLenFeature) and feature.role in ("answer", "weight"):
            return feature_spec(feature)  # The loss cannot take a sparse tensor.
        return spec or feature_spec(feature)

    @functools.cached_property
    def training_spec(self) -> dict[str, Any]:
        """The features of the files that `training_batch` needs."""
        if self.transform and self.transform.was_applied:
            return dict(self.transform.writes)
        used = (*INPUT_ROLES, "answer", "weight")
        names = [n for n, f in self.stored.features.items() if f.role in used or n == MASK]
        if self.transform:
            needed = {n for n, f in self.channels.features.items() if f.role in used}
            if not (needed & self.transform.writes.keys()) <= self.transform.outputs_from(names):
                names = list(self.stored.features)
        return self.spec_for(names)

    def spec_for(self, names: Iterable[str]) -> dict[str, Any]:
        """Returns the features of the files from which `normalized` gives these."""
        if not self.raw:
            return {name: self.spec_of(name, self.stored.features[name]) for name in names}
        needed = {*names, *self.normalizers.reads}
        return {name: feature_spec(f) for name, f in self.raw.features.items() if name in needed}

    def normalized(self, parsed: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the files' features as they are before any Transform."""
        return self.normalizers.apply(parsed) if self.raw else parsed

    def prepared(self, parsed: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the features that `channels` describes, from those of `training_spec`."""
        if self.transform and self.transform.was_applied:
            return parsed
        return self.transformed(self.normalized(parsed))

    def transformed(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        """Applies any Transform. Targets stay as they are, so that they can be denormalised."""
        if not self.transform:
            return batch
        features = self.channels.features
        targets = {n: v for n, v in batch.items() if n in features and features[n].future_of}
        return {**batch, **self.transform.apply(batch), **targets}

    def training_batch(
        self, parsed: Mapping[str, Any], classes: tf.Tensor, allow_unseen: bool
    ) -> tuple[Any, ...]:
        """Returns inputs, labels and any weights. A text label becomes its index in `classes`."""
        channels, batch = self.channels, self.prepared(parsed)
        labels = channels.labels(batch)
        missing = labels == MISSING if channels.label_vocabulary else _is_missing(labels)
        if not channels.keeps_nan:
            labels = asserted(labels, missing, _MISSING_LABEL.format(listed(channels.label_names)))
        if labels.dtype == tf.string:
            labels = class_indices(labels, classes)
            if not allow_unseen:
                labels = asserted(labels, (labels < 0) & ~missing, _UNSEEN_CLASS)
        if (weights := channels.weights(batch)) is None:
            return channels.inputs(batch), labels
        message = _MISSING_WEIGHT.format(channels.weight_name)
        return channels.inputs(batch), labels, asserted(weights, _is_missing(weights), message)

    def scan(self, paths: Sequence[str], prepare: Callable[[Any], Any]) -> Iterator[Any]:
        """Yields what `prepare` makes of each batch. What it does not use is not computed."""
        for files in open_files(paths, Reading(self.training_spec, prepare)):
            yield from files.blocks()

    def label_values(self, paths: Sequence[str], limit: int) -> list[Any]:
        """Returns the label's distinct values, sorted. It stops reading past `limit` of them."""

        def distinct(parsed: Mapping[str, Any]) -> tf.Tensor:
            labels = self.channels.labels(self.prepared(parsed))
            return tf.unique(labels[~_is_missing(labels)]).y

        found: set[Any] = set()
        for values in self.scan(paths, distinct):
            found.update(values.numpy().tolist())
            if len(found) > limit:
                break
        return sorted(found)


def class_indices(labels: tf.Tensor, classes: tf.Tensor) -> tf.Tensor:
    """Returns each text label's index in `classes`, or -1 if it is not among them."""
    matches = labels[..., None] == classes
    return tf.where(tf.reduce_any(matches, -1), tf.argmax(matches, -1), tf.constant(-1, tf.int64))


def _is_missing(values: tf.Tensor) -> tf.Tensor:
    """Marks the values that are empty text, NaN or infinite."""
    if values.dtype == tf.string:
        return values == ""
    return ~tf.math.is_finite(tf.cast(values, tf.float32))


def as_bytes(classes: Iterable[str]) -> list[bytes]:
    """Returns classes as the files hold them, which need not be UTF-8."""
    return [name.encode(errors="surrogateescape") for name in classes]
