"""Asking an exported model."""

import numpy as np
import tensorflow as tf

from tfx_sequences._errors import DataError
from tfx_sequences.records._columns import Table
from tfx_sequences.records._decode import DTYPES, strings
from tfx_sequences.records._encode import encode


class ServedModel:
    def __init__(self, path: str) -> None:
        if not tf.saved_model.contains_saved_model(path):
            raise DataError(f"{path} holds no SavedModel.")
        self._model = tf.saved_model.load(path)

    @property
    def input_kinds(self) -> dict[str, str]:
        """The type of each feature that it takes, as far as it tells."""
        tensors = self._model.signatures.get("tensors")
        kinds = {dtype: kind for kind, dtype in DTYPES.items()}
        specs = tensors.structured_input_signature[1] if tensors else {}
        return {name: kinds[spec.dtype] for name, spec in specs.items() if spec.dtype in kinds}

    def answer(self, windows: Table) -> dict[str, np.ndarray]:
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
