"""The SavedModel: raw windows in, predictions out."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfx_sequences._src.errors import DataError, OptionError, listed, text, unknown
from tfx_sequences._src.options.resample import class_name
from tfx_sequences._src.recipe import predictions
from tfx_sequences._src.recipe.arrangement import parsed_as
from tfx_sequences._src.recipe.normalizers import Normalizers
from tfx_sequences._src.recipe.roles import INPUT_ROLES
from tfx_sequences._src.recipe.signatures import trace_signatures
from tfx_sequences._src.recipe.stored import MODEL_FOLDER
from tfx_sequences._src.recipe.view import View, as_bytes

Outputs = Callable[[Any, Mapping[str, Any]], Mapping[str, tf.Tensor]]


class Exporter:
    def __init__(self, view: View, classes: tuple[str, ...]) -> None:
        self._view, self._classes = view, classes
        self._normalizers = Normalizers(view.stored)

    def export(
        self, model: keras.Model, folder: str, outputs: Outputs | None, also_read: Sequence[str]
    ) -> None:
        view, spec = self._view, self._serving_spec(also_read)
        decode = outputs or self._predictions

        def predict(raw: Mapping[str, Any]) -> Mapping[str, tf.Tensor]:
            batch = self._normalizers.apply(raw)
            inputs = view.arrangement.inputs(view.transformed(batch))
            return decode(model(_as_taken_by(model, inputs), training=False), batch)

        # A SavedModel keeps only the variables and tables that it can reach from its root.
        root = tf.Module()
        root.weights_ = [variable.value for variable in model.variables]
        root.transform = view.transform and view.transform.layer
        root.fitted = [normalizer.fitted for normalizer in self._normalizers.each]
        tf.saved_model.save(root, folder, trace_signatures(predict, spec))
        exported = {
            "model_inputs": tuple(spec),
            "model_answers": tuple(view.arrangement.answer_names),
            "classes": self._classes,
        }
        view.stored.model_copy(update=exported).write(os.path.join(folder, MODEL_FOLDER))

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

    def _predictions(self, output: Any, batch: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        arrangement = self._view.arrangement
        if not tf.is_tensor(output):
            raise DataError("the model has several outputs. Pass outputs, to name and decode them.")
        if arrangement.is_forecast:
            added = [name for normalizer in self._normalizers.each for name in normalizer.adds]
            return {"prediction": predictions.in_real_units(output, batch, arrangement, added)}
        if [arrangement.resampled_by] != arrangement.answer_names or not self._view.class_counts:
            return {"prediction": output}
        if arrangement.weight_name:  # The weights have undone the resampling.
            return {"prediction": output, "corrected_prediction": tf.identity(output)}
        corrected = predictions.corrected(output, self._view.class_counts, self._class_numbers())
        if corrected is None:
            return {"prediction": output}
        return {"prediction": output, "corrected_prediction": corrected}

    def _class_numbers(self) -> dict[str, int]:
        """Empty if a Transform has numbered the classes, in a way that is not known here."""
        (label,) = self._view.arrangement.answer_names
        if self._classes:
            return {text(value): number for number, value in enumerate(as_bytes(self._classes))}
        if self._view.stored.features[label].type == "text":
            return {}
        return {class_name(name): int(name) for name in self._view.class_counts}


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
