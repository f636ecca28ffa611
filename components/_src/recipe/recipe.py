"""The public `Recipe`, which gives a Trainer its model's inputs, its dataset and its export."""

from __future__ import annotations

import functools
import glob
import os
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfx_sequences._src.columnar.vocabulary import FIRST, Vocabulary
from tfx_sequences._src.errors import DataError, OptionError, listed, prefixed, unknown
from tfx_sequences._src.formats.spans_without_recipe import recipes_to_compare
from tfx_sequences._src.io import examples_folder, filesystem, object_store
from tfx_sequences._src.options.base import as_names
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.recipe import agreement, evaluation
from tfx_sequences._src.recipe.dataset import BatchSource, find_files, open_source
from tfx_sequences._src.recipe.evaluation import EvalOptions, EvalTask
from tfx_sequences._src.recipe.exporting import Exporter, Outputs, in_real_units, resampling_to_undo
from tfx_sequences._src.recipe.portability import without_cudnn
from tfx_sequences._src.recipe.preprocessor import Preprocessor, as_bytes
from tfx_sequences._src.recipe.stored import Feature, Role, Step, StoredRecipe, read_recipe
from tfx_sequences._src.recipe.transform_graph import TransformGraph
from tfx_sequences._src.recipe.window_files import BatchOrder, Reading
from tfx_sequences._src.tf_ops.graph import without_autotuning
from tfx_sequences._src.tf_ops.resample import prior_correction

Path = str | os.PathLike[str]

MAX_CLASSES = 10_000
_NO_RECIPE = (
    "has no recipe. Only this package's components write one. Give the Trainer the examples of the "
    "last of them, and if there is a Transform, its transform_graph but not its examples."
)


class Recipe:
    """Describes how examples were made, and which role each feature has for a model.

    Get one from `Recipe.from_fn_args` or `Recipe.load`. It gives a model's inputs and its dataset,
    and exports the model so that it takes raw windows.
    """

    def __init__(self, _preprocessor: Preprocessor, _train_files: Sequence[str]) -> None:
        self._preprocessor, self._train_files = _preprocessor, _train_files
        self._stored, self._channels = _preprocessor.stored, _preprocessor.channels
        self._sources: dict[tuple[Any, ...], BatchSource] = {}
        # For each dataset that this recipe or a copy has made, whether it kept NaN.
        self._kept_nan: set[bool] = set()

    @classmethod
    def from_fn_args(cls, fn_args: Any) -> Recipe:
        """Reads the recipe of a Trainer's examples, and applies its `transform_graph` if any.

        Spans whose recipes disagree are an error. A span without a recipe is assumed to agree with
        the others. In the configured pipeline, features have the roles that the config gives them.

        Args:
            fn_args: What a Trainer or a Tuner passes to the user's function.
        """
        folders = dict.fromkeys(map(_artifact_of, fn_args.train_files))
        graph = fn_args.transform_graph_path
        with prefixed("Recipe"):
            spans = recipes_to_compare({folder: read_recipe(folder) for folder in folders})
            of_files = agreement.agreed(spans) if spans else None
            agreement.check_same_features(spans)
            stored = _configured_recipe(fn_args) or of_files
            if not stored or not (of_files or graph):
                raise DataError(f"{listed(folders, 3)} {_NO_RECIPE}")
            # The configured pipeline may give the Trainer examples from after its recipe's last
            # step, which are Transform's and have no recipe, or from before that step.
            transform = TransformGraph(graph, was_applied=not of_files) if graph else None
            raw = of_files if of_files and len(of_files.steps) < len(stored.steps) else None
            return cls(Preprocessor.of(stored, transform, raw), fn_args.train_files)

    @classmethod
    def load(cls, path: Path, *, transform_graph: Path | None = None) -> Recipe:
        """Reads the recipe of an Examples folder, or of a model that `export` wrote.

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
            return cls(Preprocessor.of(stored, transform), [train])

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps in order. Each has a `component`, `options`, and fitted values in `learnt`."""
        return self._stored.steps

    @property
    def features(self) -> Mapping[str, Feature]:
        """Each feature's `role`, `type` and `width`. With a Transform, these are its outputs."""
        return dict(self._channels.features)

    @property
    def length(self) -> int:
        """The number of history rows in a window."""
        return self._channels.length

    @property
    def horizon(self) -> int:
        """The number of rows in a window's horizon."""
        return self._channels.horizon

    @property
    def channels(self) -> dict[str, list[str]]:
        """For each float32 input and for `"answers"`, the feature behind each channel."""
        channels = self._channels
        groups: dict[Any, list[str]] = {**channels.input_names, "answers": channels.label_names}
        return {
            group: [name for name in names for _ in range(channels.channel_count(name))]
            for group, names in groups.items()
        }

    @property
    def categorical(self) -> list[str]:
        """The categorical features that are inputs, each under its own name."""
        return list(self._channels.categorical)

    def vocabulary(self, name: str) -> list[Any]:
        """Returns a categorical feature's values in the training split, the commonest first.

        The model gets the first as 2, since 0 is padding or missing, and 1 is any other value.

        Args:
            name: The feature, or the column that it comes from.
        """
        return self._vocabulary(name).as_list()

    def cardinality(self, name: str) -> int:
        """Returns the size for an `Embedding` or a softmax: 2 more than the vocabulary's.

        Args:
            name: The categorical feature, or the column that it comes from.
        """
        return FIRST + len(self._vocabulary(name))

    def _vocabulary(self, name: str) -> Vocabulary:
        known = {name: name for name in self._stored.vocabularies}
        known |= {n: f.vocabulary for n, f in self._stored.features.items() if f.vocabulary}
        if name not in known:
            raise OptionError("Recipe: " + unknown("categorical feature", name, known))
        return self._stored.vocabulary(known[name])

    @property
    def class_counts(self) -> dict[str, dict[str, int]]:
        """Each class's training windows `before` and `after` resampling; empty without any."""
        return self._stored.class_counts

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        """A text label's values in the training windows, sorted. `dataset` gives their indices.

        A categorical label has a `vocabulary` instead.
        """
        label = self._channels.features[self._channels.label_names[0]]
        if label.type != "text" or label.vocabulary or self._stored.classes:
            return self._stored.classes
        found = self._preprocessor.label_values(find_files(self._train_files), MAX_CLASSES)
        if len(found) > MAX_CLASSES:
            raise DataError(f"{self._channels.label_names[0]!r} has over {MAX_CLASSES:,} classes.")
        return tuple(value.decode(errors="surrogateescape") for value in found)

    def expecting_nan(self) -> Recipe:
        """Returns a copy that keeps NaN and infinities, for a model and loss that handle them."""
        return self._copy(self._preprocessor.keeping_nan())

    def with_roles(self, roles: Mapping[str, Role]) -> Recipe:
        """Returns a copy in which some features have other roles.

        Args:
            roles: Such as `{"load_center": "static", "serial": "ignored"}`. Targets come in
                the order in which they are named.
        """
        known = {*self._stored.features, *self._channels.features}
        for name, role in roles.items():
            if name not in known:
                raise OptionError("Recipe: " + unknown("feature", name, known))
            if role not in typing.get_args(Role):
                raise OptionError("Recipe: " + unknown("role", role, typing.get_args(Role)))
        return self._copy(self._preprocessor.with_roles(roles))

    def keras_inputs(self) -> dict[str, keras.KerasTensor]:
        """Returns a `keras.Input` for each role that has numbers, and for each category.

        `"history"` is `[batch, time, channel]`, `"known"` is `[batch, horizon, channel]`, and
        `"static"` is `[batch, channel]`, all in float32. A categorical feature is int64 under its
        own name: `[batch, time]`, `[batch, horizon]` or `[batch, 1]`.
        """
        with prefixed("Recipe"):
            inputs = {
                name: keras.Input(spec.shape, dtype=spec.dtype.name, name=name.replace("/", "_"))
                for name, spec in self._channels.input_specs.items()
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
        """Returns batches of `(inputs, labels)`, with weights if there are any.

        Labels are `[batch, 1]` for a label, and `[batch, horizon, target]` for targets. A text
        label comes as its index in `classes`, and a categorical one is numbered as its inputs are.
        The files may be plain or packed, and are read through at this call.

        An input that is NaN or infinite takes the previous value in its window, and such a label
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
        counts = {"batch_size": batch_size, "seed": seed, "skip": skip}
        with prefixed("Recipe"):
            order = BatchOrder.parse({**counts, "shuffle": bool(shuffle), "endless": bool(endless)})
            paths = find_files(self._checked(patterns))
            source = self._source(paths, allow_unseen=allow_unseen)
        return without_autotuning(source(order).prefetch(tf.data.AUTOTUNE))

    def denormalize(self, output: tf.Tensor, features: Mapping[str, Any]) -> tf.Tensor:
        """Converts a model's output for the targets to real units, as `export` does by default.

        Args:
            output: Shaped like the labels of `dataset`, perhaps with further axes, or flat.
            features: The normalised features, which `export` passes to its `outputs`.
        """
        return in_real_units(self._preprocessor, output, features)

    def logit_correction(self, columns: Mapping[str, int]) -> list[float] | None:
        """Returns what to add to logits to undo resampling, or None if the label had none.

        Args:
            columns: The column of the logits for each class of `class_counts`.
        """
        counts = resampling_to_undo(self._preprocessor)
        if counts is None:
            return None
        return prior_correction(counts, columns, max(columns.values()) + 1)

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
        preprocessor = self._preprocessor
        if self._kept_nan == {True}:
            preprocessor = preprocessor.keeping_nan()
        with prefixed("Recipe"), object_store.for_writing(os.fspath(path)) as folder:
            has_files = any(map(filesystem.expand, self._train_files))
            paths = find_files(self._train_files) if has_files else []
            with without_cudnn(model):
                exporter = Exporter(preprocessor, self.classes, paths)
                exporter.export(model, folder, outputs, also_read)

    def eval_config(
        self,
        slices: str | Sequence[str | Sequence[str]] = (),
        *,
        thresholds: Mapping[str, Mapping[str, float]] | None = None,
        task: EvalTask | None = None,
    ) -> Any:
        """Returns a `tfma.EvalConfig` for a model that `export` wrote without `outputs`.

        Give the Evaluator the raw windows, from before BatchNormalizer and Oversampler.

        Args:
            slices: Features by whose values the metrics are given too, such as the sequence's key.
                A list within the list crosses its features.
            thresholds: What a blessing needs over all windows, as in `{"auc": {"min": 0.9}}`.
                Without any, the Evaluator only measures, and blesses nothing.
            task: `"binary"`, `"multiclass"` or `"regression"`, which includes forecasts. By default
                it follows from the label.
        """
        given = {"slices": as_names(slices), "thresholds": thresholds or {}, "task": task}
        with prefixed("Recipe"):
            return evaluation.eval_config(
                self._preprocessor, self.classes, EvalOptions.parse(given)
            )

    def _copy(self, preprocessor: Preprocessor) -> Recipe:
        copy = Recipe(preprocessor, self._train_files)
        copy._kept_nan = self._kept_nan
        return copy

    def _checked(self, patterns: Sequence[Path]) -> list[str]:
        """Refuses the files of a differently made artifact, which might parse all the same."""
        texts = [os.fspath(pattern) for pattern in patterns]
        for pattern in texts:
            folder = _artifact_of(pattern)
            if theirs := read_recipe(folder):
                ours = _without_resampling(self._preprocessor.raw or self._stored)
                theirs = _without_resampling(theirs)
                agreement.agreed({"this recipe's examples": ours, folder: theirs})
                split = os.path.basename(os.path.dirname(pattern)).removeprefix("Split-")
                if not glob.has_magic(split):
                    examples_folder.find_split(folder, split)
        return texts

    def _preparing(self, *, allow_unseen: bool) -> Callable[[Any], tuple[Any, ...]]:
        classes = tf.constant(as_bytes(self.classes), tf.string)
        return lambda parsed: self._preprocessor.training_batch(parsed, classes, allow_unseen)

    def _labels(self, patterns: Sequence[str]) -> Iterator[tf.Tensor]:
        """Yields all the labels that `dataset` gives, without making its inputs."""
        prepare = self._preparing(allow_unseen=False)
        return self._preprocessor.scan(find_files(patterns), lambda parsed: prepare(parsed)[1])

    def _source(self, paths: list[str], *, allow_unseen: bool) -> BatchSource:
        """Opens the files. Those that have not changed since the last call are not read again."""
        key = (allow_unseen, *paths, *map(filesystem.version, paths))
        if key not in self._sources:
            self._preprocessor.check_precision()
            prepare = self._preparing(allow_unseen=allow_unseen)
            self._sources[key] = open_source(
                paths, Reading(self._preprocessor.training_spec, prepare)
            )
            self._kept_nan.add(self._channels.keeps_nan)
        return self._sources[key]


def _artifact_of(pattern: str) -> str:
    """Returns the artifact's folder for a pattern such as `.../Split-train/*`."""
    return os.path.dirname(os.path.dirname(pattern))


def _without_resampling(stored: StoredRecipe) -> StoredRecipe:
    """Drops the Oversampler steps, which do not change what an example means."""
    steps = tuple(step for step in stored.steps if step.component != ResampleOptions.SUBJECT)
    return stored.model_copy(update={"steps": steps})


def _configured_recipe(fn_args: Any) -> StoredRecipe | None:
    """Returns the recipe that the configured pipeline passes among the hyperparameters."""
    values = (getattr(fn_args, "hyperparameters", None) or {}).get("recipe")
    if isinstance(values, dict) and "format_version" in values:
        return StoredRecipe.parse(values)
    return None
