"""A recipe's BatchNormalizer steps, repeated in a model's graph."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.columnar.tensors import DTYPES
from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.options.normalize import CENTER, SCALE, NormalizeOptions
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.recipe.future_features import future_features_of
from tfx_sequences._src.recipe.stored import Step, StoredRecipe
from tfx_sequences._src.tf_ops.checks import asserted
from tfx_sequences._src.tf_ops.features import normalize_with
from tfx_sequences._src.tf_ops.fitted_statistics import FittedStatistics


class Normalizer:
    """One such step.

    Attributes:
        fitted: its statistics, if it has any. An exported model must keep their table.
    """

    def __init__(self, step: Step) -> None:
        self._options = NormalizeOptions.parse(step.options)
        self._given = step.inputs
        stored = step.learnt.get("statistics")
        self.fitted = FittedStatistics(stored) if stored else None

    @property
    def reads(self) -> list[str]:
        o = self._options
        return [*o.features, *o.measured, *o.batch_key, *([MASK] if MASK in self._given else [])]

    @property
    def adds(self) -> list[str]:
        return [name + suffix for name in self._options.features for suffix in (CENTER, SCALE)]

    def apply(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        statistics = self.fitted.lookup(batch)[0] if self.fitted else None
        future_features = future_features_of(self._given, self._options)
        return normalize_with(batch, self._options, future_features, statistics)


class Normalizers:
    """All of them, in order.

    Attributes:
        raw_features: the features as they were before the first.
    """

    def __init__(self, recipe: StoredRecipe) -> None:
        subject = NormalizeOptions.SUBJECT
        steps = list(itertools.dropwhile(lambda step: step.component != subject, recipe.steps))
        self.raw_features = steps[0].inputs if steps else recipe.features
        self.each = [Normalizer(step) for step in steps if step.component == subject]
        self._features = recipe.features
        self._before = recipe.steps[: -len(steps)][-1:]
        self._others = [step for step in steps if step.component != subject]

    def raw_names(self, wanted: Collection[str]) -> list[str]:
        """What a raw window must have for these features to be made of it."""
        names = {*wanted, *(name for one in self.each for name in one.reads)}
        self._check_repeatable(names)
        return sorted(names - {name for one in self.each for name in one.adds})

    def apply(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        for one in self.each:
            batch = one.apply(batch)
        return batch

    def only_raw(self, examples: tf.Tensor) -> tf.Tensor:
        """Serialised examples, in a graph that fails if they have been normalised already."""
        added = (name for one in self.each for name in one.adds if name in self._features)
        if not (mark := next(added, None)):
            return examples
        form = tf.io.VarLenFeature(DTYPES[self._features[mark].type or "float"])
        marks = tf.io.parse_example(examples, {mark: form})[mark].values
        source = f": the examples output of {self._before[0].component}" if self._before else ""
        return asserted(  # Without quotes, which TensorFlow would escape.
            examples,
            tf.size(marks) > 0,
            f"These examples have the feature {mark}, so they are normalised already, but this "
            "model normalises raw windows itself. Give the Evaluator or BulkInferrer the "
            f"channel that BatchNormalizer was given{source}.",
        )

    def _check_repeatable(self, names: set[str]) -> None:
        for step in self._others:
            changed = names & set(step.learnt.get("changed", ()))
            if changed or step.component not in ("FilterMapper", "Oversampler"):
                what = f"changes {listed(sorted(changed))}" if changed else "comes"
                raise DataError(
                    f"{step.component} {what} after BatchNormalizer, which a model that takes raw "
                    f"windows cannot repeat. Put {step.component} before BatchNormalizer."
                )
