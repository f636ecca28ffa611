"""The SavedModel: raw windows in, predictions out."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError, OptionError, listed, text, unknown
from tfx_sequences._src.io import checksums
from tfx_sequences._src.recipe import batches, model_checks, predictions
from tfx_sequences._src.recipe.arrangement import parsed_as
from tfx_sequences._src.recipe.classes import label_values, numbered_classes
from tfx_sequences._src.recipe.normalizers import Normalizers
from tfx_sequences._src.recipe.roles import INPUT_ROLES
from tfx_sequences._src.recipe.signatures import trace_signatures
from tfx_sequences._src.recipe.stored import MODEL_FOLDER
from tfx_sequences._src.recipe.view import View, as_bytes

Outputs = Callable[[Any, Mapping[str, Any]], Mapping[str, tf.Tensor]]


class Exporter:
    """Checks a model on some training windows, and saves it.

    Args:
        classes: those of a text label, or those that an earlier export recorded.
        train_paths: the files of the training windows. A recipe that came from a model has none.
    """

    def __init__(self, view: View, classes: tuple[str, ...], train_paths: Sequence[str]) -> None:
        self._view, self._classes, self._train_paths = view, classes, train_paths
        self._normalizers = Normalizers(view.stored)
        self._classes_of = functools.cache(self._find_classes)

    def export(
        self, model: keras.Model, folder: str, outputs: Outputs | None, also_read: Sequence[str]
    ) -> None:
        view, spec = self._view, self._serving_spec(also_read)
        view.check_precision()
        model_checks.check_weights(model)
        sample_outputs = self._try_out(model, outputs)
        is_probability = all(map(predictions.are_probabilities, sample_outputs))
        decode = outputs or functools.partial(self._predictions, is_probability=is_probability)

        def predict(raw: Mapping[str, Any]) -> Mapping[str, tf.Tensor]:
            batch = self._normalizers.apply(raw)
            return decode(_called(model, view.arrangement.inputs(view.transformed(batch))), batch)

        signatures = trace_signatures(predict, spec, self._normalizers.only_raw)
        exported = {
            "model_inputs": tuple(spec),
            "model_answers": tuple(view.arrangement.answer_names),
            "classes": self._column_names(signatures["serving_default"].structured_outputs),
        }
        # A SavedModel keeps only the variables and tables that it can reach from its root.
        root = tf.Module()
        root.weights_ = [variable.value for variable in model.variables]
        root.transform = view.transform and view.transform.layer
        root.fitted = [normalizer.fitted for normalizer in self._normalizers.each]
        tf.saved_model.save(root, folder, signatures)
        view.stored.model_copy(update=exported).write(os.path.join(folder, MODEL_FOLDER))
        checksums.write_checksums(folder)

    def _try_out(self, model: keras.Model, outputs: Outputs | None) -> list[np.ndarray]:
        """Checks the model on training windows, or else on random inputs. Returns its outputs."""
        view, arrangement = self._view, self._view.arrangement
        records = batches.first_records(self._train_paths, model_checks.WINDOWS)
        if records is None:
            random = np.random.default_rng(0)
            inputs = {
                role: random.random([model_checks.WINDOWS, *arrangement.shape_of(role, names)], "f")
                for role, names in arrangement.input_names.items()
            }
            return model_checks.check_predictions(functools.partial(_called, model), inputs)

        def predict(records: tf.Tensor) -> Any:
            if view.transform and view.transform.was_applied:  # They lack what `outputs` reads.
                return _called(model, arrangement.inputs(view.parsed(records)))
            batch = view.normalized(records, view.stored.features)
            output = _called(model, arrangement.inputs(view.transformed(batch)))
            return output, outputs and outputs(output, batch)

        return model_checks.check_predictions(predict, records)

    def _column_names(self, outputs: Mapping[str, tf.Tensor]) -> tuple[str, ...]:
        """The classes by which Predictor names the columns, unless the model gives its own."""
        for name, output in outputs.items():
            by_class = name.endswith(("prediction", "probabilities")) and "classes" not in outputs
            if by_class and output.shape.rank == 2 and (found := self._classes_of(output.shape[1])):
                return found
        return self._classes

    def _find_classes(self, columns: int | None) -> tuple[str, ...]:
        arrangement = self._view.arrangement
        if self._classes or not columns or columns == 1 or arrangement.is_forecast:
            return self._classes
        if arrangement.shape_of("answer", arrangement.answer_names) != [1]:
            return ()
        with tf.init_scope():  # A signature that is being traced may ask.
            values = label_values(self._view, self._train_paths, columns)
        return numbered_classes(values, columns)

    def _serving_spec(self, also_read: Sequence[str]) -> dict[str, Any]:
        """What a caller must send, in the types that windows have before they are normalised."""
        for name in also_read:
            if name not in self._view.stored.features:
                raise OptionError(
                    "also_read: " + unknown("feature", name, self._view.stored.features)
                )
        spec = {}
        for name in self._normalizers.raw_names([*self._read_for_inputs(), *also_read]):
            raw, later = self._normalizers.raw_features[name], self._view.stored.features.get(name)
            is_untouched = all(name not in one.reads for one in self._normalizers.each)
            same = is_untouched and later and later.type == raw.type
            spec[name] = self._view.form_of(name, raw) if same else parsed_as(raw)
        return spec

    def _read_for_inputs(self) -> list[str]:
        inputs = [name for some in self._view.arrangement.input_names.values() for name in some]
        if not self._view.transform:
            return inputs
        for roles in ((*INPUT_ROLES, "statistic"), (*INPUT_ROLES, "statistic", "key", "time")):
            names = [name for role in roles for name in self._view.stored.with_role(role)]
            names = [name for name in names if name in self._view.transform.reads]
            if not (lacking := set(inputs) - self._view.transform.outputs_from(names)):
                return names
        raise DataError(
            f"the Transform makes the input {listed(sorted(lacking))} of an answer or of an "
            "ignored feature, which a served model is not given."
        )

    def _predictions(
        self, output: Any, batch: Mapping[str, Any], is_probability: bool
    ) -> dict[str, tf.Tensor]:
        arrangement = self._view.arrangement
        if not tf.is_tensor(output):
            raise DataError("the model has several outputs. Pass outputs, to name and decode them.")
        if arrangement.is_forecast:
            added = [name for normalizer in self._normalizers.each for name in normalizer.adds]
            return {"prediction": predictions.in_real_units(output, batch, arrangement, added)}
        is_resampled = [arrangement.resampled_by] == arrangement.answer_names
        if not (is_resampled and self._view.class_counts):
            return {"prediction": output}
        if arrangement.weight_name:  # The weights have undone the resampling.
            return {"prediction": output, "corrected_prediction": tf.identity(output)}
        if not is_probability:
            return {"prediction": output}
        numbers = self._class_numbers(output.shape[-1])
        corrected = predictions.corrected(output, self._view.class_counts, numbers)
        if corrected is None:
            return {"prediction": output}
        return {"prediction": output, "corrected_prediction": corrected}

    def _class_numbers(self, columns: int) -> dict[str, int]:
        """Empty if a Transform has numbered the classes, in a way that is not known here."""
        (label,) = self._view.arrangement.answer_names
        if self._view.stored.features[label].type == "text" and not self._classes:
            return {}
        classes = self._classes_of(columns) or (("0", "1") if columns == 1 else ())
        return {text(value): number for number, value in enumerate(as_bytes(classes))}


def _called(model: keras.Model, inputs: dict[str, tf.Tensor]) -> Any:
    return model(_as_taken_by(model, inputs), training=False)


def _as_taken_by(model: keras.Model, inputs: dict[str, tf.Tensor]) -> Any:
    """A functional model may take only some inputs, and not as a dict."""
    taken = getattr(model, "input", None) if isinstance(model, keras.Function) else None
    if taken is None:
        is_sequential = isinstance(model, keras.Sequential)
        return next(iter(inputs.values())) if is_sequential and len(inputs) == 1 else inputs
    names = list(taken) if isinstance(taken, dict) else [t.name for t in tf.nest.flatten(taken)]
    for name in names:
        if name not in inputs:
            raise DataError("the model's inputs: " + unknown("input", name, inputs))
    if isinstance(taken, dict):
        return {name: inputs[name] for name in names}
    return tf.nest.pack_sequence_as(taken, [inputs[name] for name in names])
