"""Repeats a recipe's BatchNormalizer steps in a TensorFlow graph."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.tensors import DTYPES
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.normalize import CENTER, SCALE, NormalizeOptions
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.recipe.inheritance import future_features_of
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences._src.tf_ops.features import normalize_with
from tfx_sequences._src.tf_ops.fitted_statistics import FittedStatistics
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
        self._steps = []
        for step in (step for step in later if step.component == subject):
            o, stored = NormalizeOptions.parse(step.options), step.learnt.get("statistics")
            self.reads += [*o.features, *o.measured, *o.batch_key, *step.inputs.keys() & {MASK}]
            self.adds += [name + suffix for name in o.features for suffix in (CENTER, SCALE)]
            fitted = FittedStatistics(stored) if stored else None
            self._steps.append((o, future_features_of(step.inputs, o), fitted))
        self._features = recipe.features
        self._before = recipe.steps[: -len(later)][-1:]
        self._others = [step for step in later if step.component != subject]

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
        for options, future_features, fitted in self._steps:
            statistics = fitted.lookup(batch)[0] if fitted else None
            batch = normalize_with(batch, options, future_features, statistics)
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
