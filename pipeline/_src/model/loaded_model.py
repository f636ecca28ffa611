"""Asking an exported model."""

import keyword
import re

import numpy as np
import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.records.decoding import DTYPES, strings
from tfx_sequences._src.records.encoding import encode


def argument_name(feature: str) -> str:
    """A feature's name in the `tensors` signature, where TensorFlow allows only identifiers."""
    name = re.sub(r"\W", "_", feature.encode("ascii", "backslashreplace").decode())
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"x{name}"


class LoadedModel:
    def __init__(self, path: str) -> None:
        if not tf.saved_model.contains_saved_model(path):
            raise DataError(f"{path} holds no SavedModel.")
        self._model = tf.saved_model.load(path)

    def input_kind(self, feature: str) -> str | None:
        """The type in which it takes a feature, if it does and tells."""
        tensors = self._model.signatures.get("tensors")
        spec = tensors and tensors.structured_input_signature[1].get(argument_name(feature))
        return next((kind for kind, dtype in DTYPES.items() if spec and spec.dtype == dtype), None)

    def predict(self, windows: Table) -> dict[str, np.ndarray]:
        """Each of the model's outputs by name, with a row for each raw window."""
        signature = self._model.signatures["serving_default"]
        (argument,) = signature.structured_input_signature[1]
        try:
            outputs = signature(**{argument: strings(encode(windows))})
        except tf.errors.InvalidArgumentError as error:
            reason = [
                line for line in error.message.splitlines() if "eature" in line or "Key" in line
            ]
            raise DataError(f"the windows do not fit the model: {' '.join(reason[-1:])}") from None
        return {name: output.numpy() for name, output in sorted(outputs.items())}
