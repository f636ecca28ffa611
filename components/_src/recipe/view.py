"""Stored examples as a model sees them: parsed, past any Transform, and arranged."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import listed
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import KNOWN
from tfx_sequences._src.recipe.arrangement import Arrangement, parsed_as
from tfx_sequences._src.recipe.normalizers import Normalizers
from tfx_sequences._src.recipe.precision import check_exact
from tfx_sequences._src.recipe.roles import INPUT_ROLES, Role
from tfx_sequences._src.recipe.stored import Feature, StoredRecipe
from tfx_sequences._src.recipe.transform_graph import TransformGraph
from tfx_sequences._src.tf_ops.checks import asserted

_MISSING_ANSWER = (
    "some windows have no {}, or one that is NaN or infinite. Drop them with SequenceWindower's "
    'missing_targets="drop", or if infinite with FilterMapper. If the loss leaves them out, use '
    "recipe.expecting_nan()."
)
_MISSING_WEIGHT = "some windows have no weight {!r}, or one that is NaN or infinite. Drop them."
_UNSEEN_CLASS = "the label has a value that no training window has. Pass allow_unseen=True."


@dataclasses.dataclass(frozen=True)
class View:
    """`stored` describes the files, and `arrangement` what comes out of the Transform, if any.

    Attributes:
        raw: the files' own recipe, if they are to be normalised as they are read. `stored` then
            describes the result of that.
    """

    stored: StoredRecipe
    transform: TransformGraph | None
    arrangement: Arrangement
    raw: StoredRecipe | None = None

    @classmethod
    def of(cls, stored: StoredRecipe, transform: TransformGraph | None) -> "View":
        windows, resampling = stored.window_options, stored.last(ResampleOptions.SUBJECT)
        length, horizon = (windows.length, windows.horizon) if windows else (0, 0)
        features = (
            transform.features(stored.features, length, horizon) if transform else stored.features
        )
        resampled_by = resampling.options.get("label") if resampling else None
        named: frozenset[str] = frozenset()
        if windows:
            known = [KNOWN + name for name in windows.known_future]
            named = frozenset([*(windows.features or ()), *windows.static_features, *known])
        return cls(stored, transform, Arrangement(features, length, horizon, resampled_by, named))

    def keeping_nan(self) -> "View":
        arrangement = dataclasses.replace(self.arrangement, keeps_nan=True)
        return dataclasses.replace(self, arrangement=arrangement)

    def with_roles(self, roles: Mapping[str, Role]) -> "View":
        def changed(features: Mapping[str, Feature]) -> dict[str, Feature]:
            answers = [name for name in roles if roles[name] == "answer" and name in features]
            return {
                name: features[name].model_copy(
                    update={"role": roles.get(name, features[name].role)}
                )
                for name in [*(name for name in features if name not in answers), *answers]
            }

        return View(
            self.stored.model_copy(update={"features": changed(self.stored.features)}),
            self.transform,
            dataclasses.replace(
                self.arrangement,
                features=changed(self.arrangement.features),
                named=self.arrangement.named.union(roles),
            ),
            self.raw,
        )

    @property
    def class_counts(self) -> dict[str, dict[str, int]]:
        step = self.stored.last(ResampleOptions.SUBJECT)
        by_split = step.learnt["classes"] if step else {}
        return dict(by_split.get("train") or next(iter(by_split.values()), {}))

    def check_precision(self) -> None:
        """Refuses inputs and targets that float32 would blur, unless a Transform changes them."""
        arrangement, features = self.arrangement, self.stored.features
        inputs = [name for some in arrangement.input_names.values() for name in some]
        if transform := self.transform:
            blurred = {name: f.blurred for name, f in features.items() if f.blurred}
            inputs = [n for n in inputs if n in blurred and transform.keeps(n, blurred[n])]
        check_exact(features, inputs)
        check_exact(features, [n for n in self.stored.with_role("answer") if features[n].future_of])

    def form_of(self, name: str, feature: Feature) -> Any:
        reads = self.transform.reads if self.transform else {}
        if isinstance(reads.get(name), tf.io.VarLenFeature) and feature.role in (
            "answer",
            "weight",
        ):
            return parsed_as(feature)
        return reads.get(name) or parsed_as(feature)

    def parsed(self, records: tf.Tensor) -> Mapping[str, Any]:
        if self.transform and self.transform.was_applied:
            return tf.io.parse_example(records, self.transform.writes)
        used = (*INPUT_ROLES, "answer", "weight")
        features = self.stored.features
        names = [name for name in features if self.transform or features[name].role in used]
        return self.transformed(self.normalized(records, names))

    def normalized(self, records: tf.Tensor, names: Iterable[str]) -> Mapping[str, Any]:
        """At least these features, as they are before any Transform."""
        if self.raw:
            spec = {name: parsed_as(feature) for name, feature in self.raw.features.items()}
            return Normalizers(self.stored).apply(tf.io.parse_example(records, spec))
        spec = {name: self.form_of(name, self.stored.features[name]) for name in names}
        return tf.io.parse_example(records, spec)

    def transformed(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        """Targets stay as they are, so that their way back to real units is known."""
        if not self.transform:
            return batch
        features = self.arrangement.features
        targets = {n: v for n, v in batch.items() if n in features and features[n].future_of}
        return {**batch, **self.transform.apply(batch), **targets}

    def prepared(self, records: tf.Tensor, classes: tf.Tensor, strict: bool) -> tuple[Any, ...]:
        """Unless it is `strict`, a text label that is not among `classes` becomes -1."""
        arrangement, batch = self.arrangement, self.parsed(records)
        answers = arrangement.answers(batch)
        missing = is_missing(answers)
        if not arrangement.keeps_nan:
            message = _MISSING_ANSWER.format(listed(arrangement.answer_names))
            answers = asserted(answers, missing, message)
        if answers.dtype == tf.string:
            matches = answers[..., None] == classes
            unseen = ~tf.reduce_any(matches, axis=-1)
            numbers = tf.where(unseen, tf.constant(-1, tf.int64), tf.argmax(matches, axis=-1))
            answers = asserted(numbers, unseen & ~missing, _UNSEEN_CLASS) if strict else numbers
        if (weights := arrangement.weights(batch)) is None:
            return arrangement.inputs(batch), answers
        message = _MISSING_WEIGHT.format(arrangement.weight_name)
        return arrangement.inputs(batch), answers, asserted(weights, is_missing(weights), message)


def is_missing(values: tf.Tensor) -> tf.Tensor:
    """Which values are empty text, NaN or infinite."""
    if values.dtype == tf.string:
        return values == ""
    return ~tf.math.is_finite(tf.cast(values, tf.float32))


def as_bytes(classes: tuple[str, ...]) -> list[bytes]:
    """Classes as the files hold them, which need not be UTF-8."""
    return [name.encode(errors="surrogateescape") for name in classes]
