"""Exports a SavedModel that takes raw windows, and undoes normalisation and resampling."""

import functools
import itertools
import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.tensors import strings
from tfx_sequences._src.columnar.vocabulary import FIRST, UNSEEN
from tfx_sequences._src.errors import DataError, OptionError, listed, text, unknown
from tfx_sequences._src.io import checksums, examples_folder
from tfx_sequences._src.options.normalize import CENTER, SCALE
from tfx_sequences._src.packed.block import unpacked
from tfx_sequences._src.recipe import model_checks, portability
from tfx_sequences._src.recipe.channels import feature_spec
from tfx_sequences._src.recipe.evaluation import labels_signature
from tfx_sequences._src.recipe.preprocessor import Preprocessor, as_bytes
from tfx_sequences._src.recipe.stored import INPUT_ROLES, MODEL_FOLDER, Feature, argument_name
from tfx_sequences._src.tf_ops.graph import trace
from tfx_sequences._src.tf_ops.normalize import denormalize
from tfx_sequences._src.tf_ops.resample import prior_correction

Outputs = Callable[[Any, Mapping[str, Any]], Mapping[str, tf.Tensor]]


class Exporter:
    """Checks a model on some training windows, and saves it.

    Args:
        classes: those of a text label, or those that an earlier export recorded.
        train_paths: the files of the training windows. A recipe that came from a model has none.
    """

    def __init__(
        self, preprocessor: Preprocessor, classes: tuple[str, ...], train_paths: Sequence[str]
    ) -> None:
        self._preprocessor, self._classes, self._train_paths = preprocessor, classes, train_paths
        self._stored, self._channels = preprocessor.stored, preprocessor.channels
        self._transform, self._normalizers = preprocessor.transform, preprocessor.normalizers
        self._classes_of = functools.cache(self._find_classes)

    def export(
        self, model: keras.Model, folder: str, outputs: Outputs | None, also_read: Sequence[str]
    ) -> None:
        spec = self._serving_spec(also_read)
        self._preprocessor.check_precision()
        model_checks.check_weights(model)
        sample_outputs = self._check_on_sample(model, outputs)
        is_probability = not any(((part < 0) | (part > 1)).any() for part in sample_outputs)
        decode = outputs or functools.partial(self._default_outputs, is_probability=is_probability)

        def predict(raw: Mapping[str, Any]) -> Mapping[str, tf.Tensor]:
            batch = self._normalizers.apply(raw)
            return decode(_call_model(model, self._inputs(batch)), batch)

        signatures = trace_signatures(predict, spec, self._normalizers.assert_raw)
        portability.check_runs_on_cpu(signatures["serving_default"])
        served = signatures["serving_default"].structured_outputs
        classes = self._column_names(served)
        if not outputs and served["prediction"].shape[1:].is_fully_defined():
            shape = served["prediction"].shape[1:].as_list()
            signatures |= labels_signature(self._preprocessor, spec, classes, shape)
        exported = {
            "model_inputs": tuple(spec),
            "model_answers": tuple(self._channels.label_names),
            "classes": classes,
            "features": self._features_as_taken(),
        }
        # A SavedModel keeps only the variables and tables that it can reach from its root.
        root = tf.Module()
        root.weights_ = [variable.value for variable in model.variables]
        root.transform = self._transform and self._transform.resources
        root.tables = list(self._channels.lookup.tables.values())
        tf.saved_model.save(root, folder, signatures)
        self._stored.model_copy(update=exported).write(os.path.join(folder, MODEL_FOLDER))
        checksums.write_checksums(folder)

    def _features_as_taken(self) -> dict[str, Feature]:
        """Returns the stored features. One that a Transform numbers anew is not categorical."""
        taken = self._channels.features
        return {
            name: f.model_copy(
                update={"vocabulary": taken[name].vocabulary if name in taken else None}
            )
            for name, f in self._stored.features.items()
        }

    def _inputs(self, normalized: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        return self._channels.inputs(self._preprocessor.transformed(normalized))

    def _check_on_sample(self, model: keras.Model, outputs: Outputs | None) -> list[np.ndarray]:
        """Checks the model on training windows, or else on random inputs. Returns its outputs."""
        random, size = np.random.default_rng(0), model_checks.SAMPLE_SIZE
        if not (records := _first_windows(self._train_paths, size)):
            inputs = {
                name: (2 * random.random([size, *spec.shape])).astype(spec.dtype.as_numpy_dtype)
                for name, spec in self._channels.input_specs.items()
            }
            return model_checks.check_predictions(functools.partial(_call_model, model), inputs)

        def predict(records: tf.Tensor) -> Any:
            preprocessor = self._preprocessor
            if self._transform and self._transform.was_applied:  # `outputs` cannot be checked.
                batch = tf.io.parse_example(records, preprocessor.training_spec)
                return _call_model(model, self._channels.inputs(batch))
            spec = preprocessor.spec_for(self._stored.features)
            batch = preprocessor.normalized(tf.io.parse_example(records, spec))
            output = _call_model(model, self._inputs(batch))
            return output, outputs and outputs(output, batch)

        return model_checks.check_predictions(predict, strings(records))

    def _column_names(self, outputs: Mapping[str, tf.Tensor]) -> tuple[str, ...]:
        """Returns the classes that Predictor names columns by, unless the model outputs its own."""
        for name, output in outputs.items():
            by_class = name.endswith(("prediction", "probabilities")) and "classes" not in outputs
            if by_class and output.shape.rank == 2 and (found := self._classes_of(output.shape[1])):
                return found
        return self._classes

    def _find_classes(self, columns: int | None) -> tuple[str, ...]:
        is_named = self._classes or self._channels.label_vocabulary
        if is_named or not columns or columns == 1 or self._channels.is_forecast:
            return self._classes
        if self._channels.shape_of("answer", self._channels.label_names) != [1]:
            return ()
        with tf.init_scope():  # This may be called while a signature is being traced.
            values = self._preprocessor.label_values(self._train_paths, columns)
        return numbered_classes(values, columns)

    def _serving_spec(self, also_read: Sequence[str]) -> dict[str, Any]:
        """Returns the spec of what a caller must send, with the types of raw windows."""
        for name in also_read:
            if name not in self._stored.features:
                raise OptionError("also_read: " + unknown("feature", name, self._stored.features))
        spec = {}
        for name in self._normalizers.raw_names([*self._read_for_inputs(), *also_read]):
            raw, later = self._normalizers.raw_features[name], self._stored.features.get(name)
            is_untouched = name not in self._normalizers.reads
            same = is_untouched and later and later.type == raw.type
            spec[name] = self._preprocessor.spec_of(name, raw) if same else feature_spec(raw)
        return spec

    def _read_for_inputs(self) -> list[str]:
        """Returns the stored features that the model's inputs are computed from."""
        inputs = self._channels.features_read
        if not self._transform:
            return inputs
        for roles in ((*INPUT_ROLES, "statistic"), (*INPUT_ROLES, "statistic", "key", "time")):
            names = [name for role in roles for name in self._stored.with_role(role)]
            names = [name for name in names if name in self._transform.reads]
            if not (lacking := set(inputs) - self._transform.outputs_from(names)):
                return names
        raise DataError(
            f"the Transform makes the input {listed(sorted(lacking))} of a label, a target or an "
            "ignored feature, which a served model is not given."
        )

    def _default_outputs(
        self, output: Any, batch: Mapping[str, Any], is_probability: bool
    ) -> dict[str, tf.Tensor]:
        if not tf.is_tensor(output):
            raise DataError("the model has several outputs. Pass outputs, to name and decode them.")
        if self._channels.is_forecast:
            return {"prediction": in_real_units(self._preprocessor, output, batch)}
        if vocabulary := self._channels.label_vocabulary:
            _check_columns(output, FIRST + len(self._stored.vocabulary(vocabulary)), vocabulary)
        counts, outputs = resampling_to_undo(self._preprocessor), {"prediction": output}
        if counts == {}:
            outputs["corrected_prediction"] = tf.identity(output)
        elif counts and is_probability:
            outputs |= _corrected(output, counts, self._class_columns(output.shape[-1]))
        return outputs

    def _class_columns(self, columns: int) -> dict[str, int]:
        """Returns each class's column, or nothing if a Transform has numbered the classes."""
        (label,) = self._channels.label_names
        if vocabulary := self._channels.label_vocabulary:
            values = self._stored.vocabulary(vocabulary).values.tolist()
            rare = dict.fromkeys(self._stored.class_counts, UNSEEN)
            return rare | {text(value): number for number, value in enumerate(values, FIRST)}
        if self._stored.features[label].type == "text" and not self._classes:
            return {}
        classes = self._classes_of(columns) or (("0", "1") if columns == 1 else ())
        return {text(value): number for number, value in enumerate(as_bytes(classes))}


def _first_windows(paths: Sequence[str], count: int) -> list[bytes]:
    """Returns the first windows of some files, each as a plain record."""
    files = [examples_folder.DataFile(path, "train") for path in paths]
    blocks = examples_folder.read_all(files, examples_folder.ANY_SIZE)
    records = (r for block in blocks for part in unpacked(block) for r in part.to_records())
    return list(itertools.islice(records, count))


def _check_columns(output: tf.Tensor, cardinality: int, name: str) -> None:
    if output.shape[1:] != [cardinality]:
        raise DataError(
            f"the model gives {output.shape[1:].as_list()} for a window, but its categorical label "
            f"needs a value for each of recipe.cardinality({name!r}), which is {cardinality:,}."
        )


def _call_model(model: keras.Model, inputs: dict[str, tf.Tensor]) -> Any:
    """Passes the inputs as the model takes them: perhaps only some, and perhaps not as a dict."""
    taken = getattr(model, "input", None) if isinstance(model, keras.Function) else None
    if taken is None:
        takes_one = isinstance(model, keras.Sequential) and len(inputs) == 1
        return model(next(iter(inputs.values())) if takes_one else inputs, training=False)
    names = sorted(taken) if isinstance(taken, dict) else [t.name for t in tf.nest.flatten(taken)]
    for name in names:
        if name not in inputs:
            raise DataError("the model's inputs: " + unknown("input", name, inputs))
    return model(tf.nest.pack_sequence_as(taken, [inputs[name] for name in names]), training=False)


ClassCounts = Mapping[str, Mapping[str, int]]  # Each class's examples `before` and `after`.

_logger = logging.getLogger("tfx_sequences")


def in_real_units(
    preprocessor: Preprocessor, output: tf.Tensor, features: Mapping[str, Any]
) -> tf.Tensor:
    """Denormalises each target's channels with its window's centre and scale, from `features`."""
    channels = preprocessor.channels
    names = channels.label_names
    shape, given = channels.shape_of("answer", names), output.shape[1:].as_list()
    if given[: len(shape)] != shape:
        if given != [math.prod(shape)]:
            raise DataError(
                f"the model gives {given} for a window, but its targets are {shape}: "
                "[horizon, target]."
            )
        output = tf.reshape(output, [-1, *shape])
    widths = [channels.channel_count(name) for name in names]
    parts = tf.split(tf.cast(output, tf.float32), widths, axis=len(shape))
    for index, name in enumerate(names):
        target = channels.features[name].future_of or name
        if target + CENTER in preprocessor.normalizers.adds:
            per_window = [-1] + [1] * (output.shape.rank - 1)
            center = tf.reshape(features[target + CENTER], per_window)
            scale = tf.reshape(features[target + SCALE], per_window)
            parts[index] = denormalize(parts[index], center, scale)
    return tf.concat(parts, axis=len(shape))


def resampling_to_undo(preprocessor: Preprocessor) -> ClassCounts | None:
    """Returns the class counts that bias a classifier, or None if its label was not resampled.

    They are empty if the examples have weights, which undo the resampling during training.
    """
    channels, counts = preprocessor.channels, preprocessor.stored.class_counts
    if not counts or [channels.resampled_by] != channels.label_names:
        return None
    return {} if channels.weight_name else counts


def _corrected(
    probabilities: tf.Tensor, counts: ClassCounts, column_of: Mapping[str, int]
) -> dict[str, tf.Tensor]:
    """Returns the output for the priors before resampling, if any. A single column is class 1."""
    width = probabilities.shape[1] if probabilities.shape.rank == 2 else 0
    columns = 2 if width == 1 else width
    if not all(column_of.get(name) in range(columns) for name in counts):
        _logger.warning(
            "Recipe: there is no corrected_prediction, since the classes are not numbered as the "
            "model's %d output(s) are.",
            width,
        )
        return {}
    given = tf.cast(probabilities, tf.float32)
    given = tf.concat([1 - given, given], axis=1) if width == 1 else given
    result = tf.nn.softmax(tf.math.log(given) + prior_correction(counts, column_of, columns))
    return {"corrected_prediction": result[:, 1:] if width == 1 else result}


def numbered_classes(values: Sequence[float], columns: int) -> tuple[str, ...]:
    """Names a model's columns after a numeric label's values, if those are classes.

    `dataset` gives the label as it is, so column 3 is class 3, whether training had that class or
    not. A model with just one column for each value, such as 1 to 5, has them in rising order.
    """
    if not values or not all(float(value).is_integer() for value in values):
        return ()
    if values[0] >= 0 and values[-1] < columns:
        return tuple(map(str, range(columns)))
    return tuple(str(int(value)) for value in values) if len(values) == columns else ()


Predict = Callable[[Mapping[str, Any]], Mapping[str, tf.Tensor]]


def trace_signatures(
    predict: Predict, spec: Mapping[str, Any], check: Callable[[tf.Tensor], tf.Tensor] = tf.identity
) -> dict[str, Any]:
    """Traces `serving_default`, for serialised examples that pass `check`, and `tensors`.

    The latter is left out if a feature is ragged, or if two would have the same argument.
    """
    feature_of = {argument_name(name): name for name in spec}

    def from_examples(examples: tf.Tensor) -> Mapping[str, tf.Tensor]:
        return predict(tf.io.parse_example(check(examples), spec))

    def from_tensors(**given: tf.Tensor) -> Mapping[str, tf.Tensor]:
        return predict({feature_of[argument]: tensor for argument, tensor in given.items()})

    examples = tf.TensorSpec([None], tf.string, "examples")
    signatures = {"serving_default": trace(from_examples, examples)}
    all_dense = all(isinstance(form, tf.io.FixedLenFeature) for form in spec.values())
    # A SavedModel keeps its arguments' names in lower case.
    names_differ = len({argument.lower() for argument in feature_of}) == len(spec)
    if all_dense and names_differ:
        tensors = {
            argument: tf.TensorSpec([None, *spec[name].shape], spec[name].dtype, argument)
            for argument, name in feature_of.items()
        }
        signatures["tensors"] = trace(from_tensors, **tensors)
    return signatures
