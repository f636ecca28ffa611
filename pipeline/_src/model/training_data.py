"""The training windows, as a network and its loss take them."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences._src.recipe.roles import INPUT_ROLES, Role
from tfx_sequences.pipeline._src.roles import Roles, Use
from tfx_sequences.pipeline._src.tasks.base import Head

_ANSWERS_PER_BATCH = 1024
_MOST_RECORDS_SKIPPED = 2_000_000
_NOISY_BITS = 8  # Of a float32's 24.

_MADE_FROM_ANSWERS = (
    "Trainer: the filter makes the input %r from the answers, which are not known when predicting. "
    "List it in model.ignore; or if it is known ahead, use windows.known_future."
)
_HIDDEN_BY_NAME = (
    "Trainer: %r is kept from the model, as a filter's answer of that name would be. "
    "To make it an input, list it in windows.features."
)

_logger = logging.getLogger("tfx_sequences")


def as_configured(recipe: Recipe, roles: Roles) -> Recipe:
    """The recipe with the config's answer, and with all else that Transform gives as an input."""
    ours = recipe.features_before_transform
    changed: dict[str, Role] = {}
    for name, feature in ours.items():
        use = roles.of(name)
        if use is Use.INPUT and feature.role not in INPUT_ROLES:
            changed[name] = "static"
        elif use is Use.HIDDEN:
            changed[name] = "ignored"
        if use is Use.INPUT and feature.role == "answer":
            _logger.warning(_MADE_FROM_ANSWERS, name)
        if roles.hides_by_name(name) and feature.role in INPUT_ROLES:
            _logger.warning(_HIDDEN_BY_NAME, name)
    for name, feature in recipe.features.items():
        if feature.role in ("answer", "weight") or name in roles.needed_by_loss:
            continue
        if feature.type == "text" or not feature.is_dense:
            raise DataError(f"preprocessing_fn should give dense numbers, which {name!r} is not.")
        changed[name] = feature.role if feature.role in INPUT_ROLES else "static"
    changed[roles.answer] = "answer"
    return recipe.with_roles(changed)


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """What the first pass found.

    Attributes:
        digest: depends on the windows' values, but not on their order, files or encoding.
    """

    windows: int
    digest: str

    def windows_to_skip(self, used: int) -> int:
        """Where to read on after `used` windows. Skipping many whole epochs would take long."""
        return used if used <= _MOST_RECORDS_SKIPPED else used % self.windows


class FirstPass:
    """The one pass over the training windows before training: it counts and hashes them too."""

    def __init__(self, answers_and_hashes: tf.data.Dataset) -> None:
        self._batches = iter(answers_and_hashes)
        self._windows = 0
        self._hash_sum = 0

    def answers(self) -> Iterator[tf.Tensor]:
        """The answers that are yet unread, in `[batch, n]` batches."""
        for answers, hashes in self._batches:
            self._windows += len(hashes)
            self._hash_sum += int(tf.reduce_sum(hashes))
            yield answers

    def finish(self) -> DataSummary:
        for _ in self.answers():
            pass
        return DataSummary(self._windows, f"{self._windows}-{self._hash_sum % 2**64:016x}")


class TrainingData:
    """The training windows in the files that match `patterns`."""

    def __init__(self, recipe: Recipe, patterns: Sequence[str], seed: int) -> None:
        self._recipe, self._patterns, self._seed = recipe, patterns, seed

    def first_pass(self) -> FirstPass:
        def hashed(inputs: Any, answers: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, Any]:
            answers = self._as_stored(answers)
            rounded = [_without_noise(tensor) for tensor in tf.nest.flatten(inputs)]
            return answers, _row_hashes([*rounded, answers, *weights])

        batches = self._recipe.dataset(self._patterns, _ANSWERS_PER_BATCH, shuffle=False)
        return FirstPass(batches.map(tf.autograph.experimental.do_not_convert(hashed)))

    def batches(self, head: Head, batch_size: int, skip: int) -> tf.data.Dataset:
        """Endless shuffled batches of inputs, encoded answers, and weights if there are any.

        Args:
            skip: how many windows to leave out first.
        """

        def encoded(inputs: Any, answers: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, ...]:
            return inputs, head.encode(self._as_stored(answers)), *weights

        batches = self._recipe.dataset(
            self._patterns, batch_size, seed=self._seed, endless=True, skip=skip
        )
        return batches.map(tf.autograph.experimental.do_not_convert(encoded)).prefetch(2)

    def _as_stored(self, answers: tf.Tensor) -> tf.Tensor:
        """`[batch, n]`, and text for a text label."""
        if classes := self._recipe.classes:
            return tf.gather([name.encode(errors="surrogateescape") for name in classes], answers)
        return tf.reshape(answers, [answers.shape[0] or -1, answers.shape[1:].num_elements()])


def _without_noise(inputs: tf.Tensor) -> tf.Tensor:
    """Rounds off the last bits, which vary with the order in which Transform's sums are added."""
    bits = tf.bitcast(inputs, tf.int32)
    return tf.bitwise.right_shift(bits + 2 ** (_NOISY_BITS - 1), _NOISY_BITS)


def _row_hashes(columns: Sequence[tf.Tensor]) -> tf.Tensor:
    """An int64 for each row of these `[batch, ...]` tensors."""
    parts = tf.concat([tf.fingerprint(column) for column in columns], axis=1)
    return tf.bitcast(tf.fingerprint(parts), tf.int64)
