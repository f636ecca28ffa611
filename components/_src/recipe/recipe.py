"""`Recipe`: what a Trainer needs to know of its examples, and of the way back to raw windows."""

from __future__ import annotations

import dataclasses
import functools
import glob
import os
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed, unknown
from tfx_sequences._src.io import examples_folder, filesystem, object_store
from tfx_sequences._src.io.autotuning import without_autotuning
from tfx_sequences._src.options.base import Count, Integer, Options, Positive
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.recipe import agreement, batches
from tfx_sequences._src.recipe.classes import MOST_CLASSES, label_values
from tfx_sequences._src.recipe.exporting import Exporter, Outputs
from tfx_sequences._src.recipe.roles import Role
from tfx_sequences._src.recipe.stored import Feature, Step, StoredRecipe, read_recipe
from tfx_sequences._src.recipe.transform_graph import TransformGraph
from tfx_sequences._src.recipe.view import View, as_bytes

Path = str | os.PathLike[str]

_NO_RECIPE = (
    "has no recipe. Only this package's components write one. Give the Trainer the examples of the "
    "last of them, and if there is a Transform, its transform_graph but not its examples."
)


class _Drawing(Options):
    batch_size: Positive
    seed: Integer
    skip: Count


class Recipe:
    """How examples were made, and what each feature is to a model.

    Get one from `Recipe.from_fn_args` or `Recipe.load`. It gives a model's inputs and its dataset,
    and exports the model so that it takes raw windows.
    """

    def __init__(self, _view: View, _train_files: Sequence[str]) -> None:
        self._view, self._train_files = _view, _train_files
        self._stored, self._arrangement = _view.stored, _view.arrangement
        self._sources: dict[tuple[Any, ...], batches.Source] = {}
        # For each dataset that this recipe or a copy has made, whether it kept NaN.
        self._kept_nan: set[bool] = set()

    @classmethod
    def from_fn_args(cls, fn_args: Any) -> Recipe:
        """The recipe of a Trainer's examples, and past its `transform_graph` if it has one.

        Spans whose recipes disagree are an error. One from before there were recipes is taken to
        agree with the others.

        Args:
            fn_args: What a Trainer or a Tuner passes to the user's function.
        """
        folders = dict.fromkeys(map(_artifact_of, fn_args.train_files))
        with prefixed("Recipe"):
            recipes = {folder: found for folder in folders if (found := read_recipe(folder))}
            graph, planned = fn_args.transform_graph_path, _planned_recipe(fn_args)
            if planned and graph and not recipes:
                return cls(
                    View.of(planned, TransformGraph(graph, was_applied=True)), fn_args.train_files
                )
            if not recipes:
                raise DataError(f"{listed(folders, 3)} {_NO_RECIPE}")
            stored = agreement.agreed(recipes)
            agreement.check_same_features(recipes)
            return cls(
                View.of(stored, TransformGraph(graph) if graph else None), fn_args.train_files
            )

    @classmethod
    def load(cls, path: Path, *, transform_graph: Path | None = None) -> Recipe:
        """The recipe of an Examples folder, or of a model that `export` wrote.

        Args:
            path: The folder.
            transform_graph: The folder of a Transform's graph, to apply to the examples.
        """
        folder = os.fspath(path)
        with prefixed("Recipe"):
            if not filesystem.exists(folder):
                raise DataError(f"there is no folder {folder!r}.")
            if not (stored := read_recipe(folder)):
                raise DataError(f"{folder} {_NO_RECIPE}")
            transform = TransformGraph(os.fspath(transform_graph)) if transform_graph else None
            train = os.path.join(examples_folder.split_folder(folder, "train"), "*")
            return cls(View.of(stored, transform), [train])

    @property
    def steps(self) -> tuple[Step, ...]:
        """What was done, in order. Each has a `component`, its `options` and what it `learnt`."""
        return self._stored.steps

    @property
    def features(self) -> Mapping[str, Feature]:
        """By name, each with its `role`, `type` and `width`. Past a Transform, its outputs."""
        return dict(self._arrangement.features)

    @property
    def features_before_transform(self) -> Mapping[str, Feature]:
        """Likewise, as the examples' files hold them."""
        return dict(self._stored.features)

    @property
    def length(self) -> int:
        """History rows in a window."""
        return self._arrangement.length

    @property
    def horizon(self) -> int:
        """Rows in a window's horizon."""
        return self._arrangement.horizon

    @property
    def channels(self) -> dict[str, list[str]]:
        """For each input and for `"answers"`, the feature behind each place on the last axis."""
        arrangement = self._arrangement
        groups: dict[Any, list[str]] = {
            **arrangement.input_names,
            "answers": arrangement.answer_names,
        }
        return {
            group: [name for name in names for _ in range(arrangement.channels_of(name))]
            for group, names in groups.items()
        }

    @property
    def class_counts(self) -> dict[str, dict[str, int]]:
        """Each class's training windows `before` and `after` resampling; empty without any."""
        return self._view.class_counts

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        """A text label's values in the training windows, sorted. A class's number is its place."""
        (label, *_), features = self._arrangement.answer_names, self._arrangement.features
        if features[label].type != "text" or self._stored.classes:
            return self._stored.classes
        found = label_values(self._view, batches.find_files(self._train_files), MOST_CLASSES)
        if len(found) > MOST_CLASSES:
            raise DataError(f"{label!r} has over {MOST_CLASSES:,} classes.")
        return tuple(value.decode(errors="surrogateescape") for value in found)

    def expecting_nan(self) -> Recipe:
        """A copy for a model and a loss that handle NaN and infinities, which then stay."""
        return self._copy(self._view.keeping_nan())

    def with_roles(self, roles: Mapping[str, Role]) -> Recipe:
        """A copy in which some features have other roles.

        Args:
            roles: Such as `{"load_center": "static", "serial": "ignored"}`. Answers come in the
                order in which they are named.
        """
        ours, seen = self._stored.features, self._arrangement.features
        for name, role in roles.items():
            if name not in ours and name not in seen:
                raise OptionError("Recipe: " + unknown("feature", name, {*ours, *seen}))
            if role not in typing.get_args(Role):
                raise OptionError("Recipe: " + unknown("role", role, typing.get_args(Role)))
        return self._copy(self._view.with_roles(roles))

    def keras_inputs(self) -> dict[str, keras.KerasTensor]:
        """A float32 `keras.Input` for each role that has features.

        `"history"` is `[batch, time, channel]`, `"known"` is `[batch, horizon, channel]`, and
        `"static"` is `[batch, channel]`.
        """
        with prefixed("Recipe"):
            inputs: dict[str, Any] = {
                role: keras.Input(self._arrangement.shape_of(role, names), name=role)
                for role, names in self._arrangement.input_names.items()
            }
        for tensor in inputs.values():  # Keras 3.12 refuses an input that no layer was given.
            keras.layers.Identity()(tensor)
        return inputs

    def dataset(
        self,
        files: Path | Sequence[Path],
        batch_size: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        endless: bool = False,
        skip: int = 0,
        allow_unseen: bool = False,
    ) -> tf.data.Dataset:
        """Batches of `(inputs, answers)`, with weights if there are any.

        Answers are `[batch, 1]` for a label, and `[batch, horizon, target]` for targets. A text
        label comes as its place in `classes`. The files are read through at this call.

        An input that is NaN or infinite takes the previous value in its window, and such an answer
        is an error. `expecting_nan` turns both off.

        Args:
            files: Patterns, such as `fn_args.train_files`.
            batch_size: Windows in a batch. An epoch's last batch may have fewer.
            shuffle: Mix the windows of all files, anew in each epoch.
            seed: Decides that order.
            endless: Go on from epoch to epoch, in full batches.
            skip: Windows to leave out first, to resume a training.
            allow_unseen: A text label that no training window has comes as -1, and is no error.
        """
        patterns = [files] if isinstance(files, str | os.PathLike) else files
        with prefixed("Recipe"):
            o = _Drawing.parse({"batch_size": batch_size, "seed": seed, "skip": skip})
            source = self._source(batches.find_files(self._checked(patterns)), not allow_unseen)
        order = batches.Order(o.batch_size, o.seed if shuffle else None, endless, o.skip)
        return without_autotuning(source.batches(order).prefetch(tf.data.AUTOTUNE))

    def export(
        self,
        model: keras.Model,
        path: Path,
        *,
        outputs: Outputs | None = None,
        also_read: Sequence[str] = (),
    ) -> None:
        """Saves a model that takes raw windows, and loads without this package.

        Its graph repeats BatchNormalizer and any Transform. Its output is `prediction`, in real
        units for targets. After resampling by the label there is also `corrected_prediction`.

        Nothing is saved if the model's weights are not finite, if it is random, or if its
        prediction for a window depends on the rest of the batch.

        Args:
            model: Takes the inputs of `keras_inputs`, or some of them.
            path: A folder, such as `fn_args.serving_model_dir`.
            outputs: In place of those outputs, makes a dict of others from the model's own and the
                dict of normalised features.
            also_read: Features that `outputs` needs, and the model does not.
        """
        # A model that was trained on `recipe.expecting_nan().dataset(...)` is served NaN too.
        view = self._view.keeping_nan() if self._kept_nan == {True} else self._view
        with prefixed("Recipe"), object_store.for_writing(os.fspath(path)) as folder:
            has_files = any(map(filesystem.expand, self._train_files))
            paths = batches.find_files(self._train_files) if has_files else []
            Exporter(view, self.classes, paths).export(model, folder, outputs, also_read)

    def _copy(self, view: View) -> Recipe:
        copy = Recipe(view, self._train_files)
        copy._kept_nan = self._kept_nan
        return copy

    def _checked(self, patterns: Sequence[Path]) -> list[str]:
        """Another artifact's files may well parse, and would then train on the wrong values."""
        texts = [os.fspath(pattern) for pattern in patterns]
        for pattern in texts:
            folder = _artifact_of(pattern)
            if theirs := read_recipe(folder):
                ours = self._view.raw or self._stored
                agreement.agreed(
                    {"this recipe's examples": _unsampled(ours), folder: _unsampled(theirs)}
                )
                split = os.path.basename(os.path.dirname(pattern)).removeprefix("Split-")
                if not glob.has_magic(split):
                    examples_folder.find_split(folder, split)
        return texts

    def _source(self, paths: list[str], strict: bool) -> batches.Source:
        """Files that have not changed since the last call are not read again."""
        key = (strict, *paths, *map(filesystem.version, paths))
        if key not in self._sources:
            self._view.check_precision()
            classes = tf.constant(as_bytes(self.classes), tf.string)
            prepare = tf.autograph.experimental.do_not_convert(
                lambda records: self._view.prepared(records, classes, strict)
            )
            values = sum(feature.width or 0 for feature in self._stored.features.values())
            self._sources[key] = batches.open_source(paths, prepare, values)
            self._kept_nan.add(self._arrangement.keeps_nan)
        return self._sources[key]


def from_raw_windows(stored: StoredRecipe, graph: str, train_files: Sequence[str]) -> Recipe:
    """A recipe that ends in BatchNormalizer, for files that have not been through that step."""
    raw = read_recipe(_artifact_of(train_files[0]))
    return Recipe(dataclasses.replace(View.of(stored, TransformGraph(graph)), raw=raw), train_files)


def _artifact_of(pattern: str) -> str:
    """The folder above `Split-train/*`."""
    return os.path.dirname(os.path.dirname(pattern))


def _unsampled(stored: StoredRecipe) -> StoredRecipe:
    """Resampling does not change what an example means."""
    steps = tuple(step for step in stored.steps if step.component != ResampleOptions.SUBJECT)
    return stored.model_copy(update={"steps": steps})


def _planned_recipe(fn_args: Any) -> StoredRecipe | None:
    """A config's own `run_fn` reads Transform's files, and is told the recipe in its plan."""
    values = (getattr(fn_args, "hyperparameters", None) or {}).get("recipe")
    return StoredRecipe.parse(values) if values else None
