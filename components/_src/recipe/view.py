"""Stored examples as a model sees them: parsed, past any Transform, and arranged."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import listed
from tfx_sequences._src.ops.checks import checked
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.recipe.arrangement import Arrangement, parsed_as
from tfx_sequences._src.recipe.normalizers import Normalizers
from tfx_sequences._src.recipe.past_transform import TransformGraph
from tfx_sequences._src.recipe.roles import INPUT_ROLES, Role
from tfx_sequences._src.recipe.stored import Feature, StoredRecipe

_logger = logging.getLogger("tfx_sequences")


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
        return cls(stored, transform, Arrangement(features, length, horizon, resampled_by))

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
            dataclasses.replace(self.arrangement, features=changed(self.arrangement.features)),
            self.raw,
        )

    @property
    def class_counts(self) -> dict[str, dict[str, int]]:
        step = self.stored.last(ResampleOptions.SUBJECT)
        by_split = step.learnt["classes"] if step else {}
        return dict(by_split.get("train") or next(iter(by_split.values()), {}))

    def warn_of_missing_values(self) -> None:
        arrangement = self.arrangement
        names = [name for some in arrangement.input_names.values() for name in some]
        features = arrangement.features
        if gappy := [name for name in names if features[name].has_nan or features[name].optional]:
            _logger.warning(
                "Recipe: %s can be NaN. Unless the model expects that, pass fill_missing to "
                'BatchNormalizer, or missing="drop" to SequenceWindower.',
                listed(gappy),
            )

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
        if self.raw:
            spec = {name: parsed_as(feature) for name, feature in self.raw.features.items()}
            raw = tf.io.parse_example(records, spec)
            return self.transformed(Normalizers(self.stored).apply(raw))
        used = (*INPUT_ROLES, "answer", "weight")
        spec = {
            name: self.form_of(name, feature)
            for name, feature in self.stored.features.items()
            if self.transform or feature.role in used
        }
        return self.transformed(tf.io.parse_example(records, spec))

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
        if answers.dtype == tf.string:
            matches = answers[..., None] == classes
            unseen = ~tf.reduce_any(matches, axis=-1)
            message = "the label has {} that no training window has. Pass allow_unseen=True."
            numbers = tf.where(unseen, tf.constant(-1, tf.int64), tf.argmax(matches, axis=-1))
            answers = checked(numbers, unseen, answers, message) if strict else numbers
        if not (weight := arrangement.weight_name):
            return arrangement.inputs(batch), answers
        weights = tf.reshape(tf.cast(batch[weight], tf.float32), [-1])
        return arrangement.inputs(batch), answers, weights


def as_bytes(classes: tuple[str, ...]) -> list[bytes]:
    """Classes as the files hold them, which need not be UTF-8."""
    return [name.encode(errors="surrogateescape") for name in classes]
