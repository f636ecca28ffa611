"""The training windows, as a network and its loss take them."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.recipe.recipe import Recipe
from tfx_sequences._src.recipe.roles import INPUT_ROLES, Role
from tfx_sequences._src.recipe.view import as_bytes
from tfx_sequences.pipeline._src.counting import count
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.training.roles import Roles, Use
from tfx_sequences.pipeline._src.training.spreads import CHANGES, Spreads

_ANSWERS_PER_BATCH = 1024
_MOST_EVAL_BATCHES = 16
_ROWS_MEASURED = 16
_MOST_RECORDS_SKIPPED = 2_000_000
_NOISY_BITS = 8  # Of a float32's 24.

_HIDDEN_BY_NAME = (
    "Trainer: %r is kept from the model, as a filter's answer of that name would be. "
    "To make it an input, list it in windows.features."
)

_logger = logging.getLogger("tfx_sequences")


def as_configured(recipe: Recipe, roles: Roles) -> Recipe:
    """The recipe with the config's answer, and with all else that Transform gives as an input.

    What the recipe knows to depend on the answers is never an input.
    """
    ours = recipe.features_before_transform
    changed: dict[str, Role] = {}
    for name, feature in ours.items():
        use = roles.of(name)
        if use is Use.HIDDEN or (use is Use.INPUT and feature.role in ("answer", "ignored")):
            changed[name] = "ignored"
        elif use is Use.INPUT and feature.role not in INPUT_ROLES:
            changed[name] = "static"
        if roles.hides_by_name(name) and feature.role in INPUT_ROLES:
            _logger.warning(_HIDDEN_BY_NAME, name)
    for name, feature in recipe.features.items():
        if feature.role in ("answer", "weight", "ignored") or name in roles.needed_by_loss:
            continue
        if feature.type == "text" or not feature.is_dense:
            raise DataError(f"preprocessing_fn should give dense numbers, which {name!r} is not.")
        changed[name] = feature.role if feature.role in INPUT_ROLES else "static"
    # The centre and the scale of an ignored feature would give it away.
    ignored = [name for name in ours if changed.get(name) == "ignored"]
    for name in (name + end for name in ignored for end in (CENTER, SCALE)):
        if name in ours and ours[name].role == "statistic":
            changed[name] = "ignored"
    changed.update(dict.fromkeys(roles.answers, "answer"))
    return recipe.with_roles(changed).expecting_nan()


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """What the first pass found.

    Attributes:
        digest: depends on the windows' values, but not on their order, files or encoding.
        spreads: by input.
    """

    windows: int
    digest: str
    spreads: Mapping[str, Spreads] = dataclasses.field(default_factory=dict, compare=False)

    def windows_to_skip(self, used: int) -> int:
        """Where to read on after `used` windows. Skipping many whole epochs would take long."""
        return used if used <= _MOST_RECORDS_SKIPPED else used % self.windows


class FirstPass:
    """The one pass over the training windows before training: it counts and hashes them too."""

    def __init__(self, batches: tf.data.Dataset) -> None:
        """Takes the inputs to measure, the answers, and the windows' hashes."""
        self.batch_count = len(batches)
        self._batches = iter(batches)
        self._windows = 0
        self._hash_sum = 0
        self._spreads = {
            name: Spreads(spec.shape[-1]) for name, spec in batches.element_spec[0].items()
        }

    def answers(self) -> Iterator[tf.Tensor]:
        """The answers that are yet unread, in `[batch, n]` batches."""
        for inputs, answers, hashes in self._batches:
            count(1)
            self._windows += len(hashes)
            self._hash_sum += int(tf.reduce_sum(hashes))
            for name, values in inputs.items():
                self._spreads[name].add(values.numpy())
            yield answers

    def finish(self) -> DataSummary:
        for _ in self.answers():
            pass
        digest = f"{self._windows}-{self._hash_sum % 2**64:016x}"
        return DataSummary(self._windows, digest, self._spreads)


class TrainingData:
    """The training windows in the files that match `patterns`."""

    def __init__(self, recipe: Recipe, patterns: Sequence[str], seed: int) -> None:
        self._recipe, self._patterns, self._seed = recipe, patterns, seed

    def first_pass(self) -> FirstPass:
        def hashed(inputs: Any, answers: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, ...]:
            answers = self._as_stored(answers)
            rounded = [_without_noise(tensor) for tensor in tf.nest.flatten(inputs)]
            return _to_measure(inputs), answers, _row_hashes([*rounded, answers, *weights])

        batches = self._recipe.dataset(self._patterns, _ANSWERS_PER_BATCH, shuffle=False)
        return FirstPass(batches.map(tf.autograph.experimental.do_not_convert(hashed)).prefetch(1))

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

    def eval_batches(self, patterns: Sequence[str]) -> list[tuple[Any, tf.Tensor]]:
        """Inputs and answers of the eval windows, or of a seeded sample if there are many."""
        batches = self._recipe.dataset(patterns, _ANSWERS_PER_BATCH, allow_unseen=True)
        sample = batches.take(_MOST_EVAL_BATCHES)
        return [(inputs, self._as_stored(answers)) for inputs, answers, *_ in sample]

    def _as_stored(self, answers: tf.Tensor) -> tf.Tensor:
        """`[batch, n]`, and text for a text label."""
        if classes := self._recipe.classes:
            return tf.gather([b"", *as_bytes(classes)], answers + 1)  # An unseen one is -1.
        return tf.reshape(answers, [answers.shape[0] or -1, answers.shape[1:].num_elements()])


def _to_measure(inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Windows overlap, so a few rows of each history tell its spreads as well as all."""
    if (history := inputs.get("history")) is None:
        return dict(inputs)
    rows = np.unique(np.linspace(0, history.shape[1] - 1, _ROWS_MEASURED).astype(np.int32))
    later = rows[rows > 0]
    changes = tf.gather(history, later, axis=1) - tf.gather(history, later - 1, axis=1)
    return {**inputs, "history": tf.gather(history, rows, axis=1), CHANGES: changes}


def _without_noise(inputs: tf.Tensor) -> tf.Tensor:
    """Rounds off the last bits, which vary with the order in which Transform's sums are added."""
    bits = tf.bitcast(inputs, tf.int32)
    return tf.bitwise.right_shift(bits + 2 ** (_NOISY_BITS - 1), _NOISY_BITS)


def _row_hashes(columns: Sequence[tf.Tensor]) -> tf.Tensor:
    """An int64 for each row of these `[batch, ...]` tensors."""
    parts = tf.concat([tf.fingerprint(column) for column in columns], axis=1)
    return tf.bitcast(tf.fingerprint(parts), tf.int64)
