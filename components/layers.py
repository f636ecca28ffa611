"""Keras layers that normalise windows inside a model, as BatchNormalizer does to artifacts.

They survive `model.save` and `keras.models.load_model` once this module is imported. An exported
SavedModel holds only standard ops, and loads without this package.
"""

from collections.abc import Sequence
from typing import Any

import keras

from tfx_sequences import ops
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.options.normalize import Formula

__all__ = ["Denormalize", "Normalize"]


class _RealUnits(keras.layers.Layer):
    """Mixed precision would round raw values before their level is taken out."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**{**arguments, "dtype": "float32", "autocast": False})


@keras.saving.register_keras_serializable("tfx_sequences")
class Normalize(_RealUnits):
    """Turns `[batch, time]` or `[batch, time, channel]` into `(values, center, scale)`.

    Takes the options of `ops.normalize`. A `window_mask` given as `real=` leaves out padding.
    """

    def __init__(self, *, reference: int | None = None, **arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in Formula.model_fields if name in arguments}
        super().__init__(**arguments)
        with prefixed("Normalize"):
            self._formula = Formula.parse(given)
        self._reference = reference

    def call(self, values: Any, real: Any = None) -> tuple[Any, ...]:
        options = self._formula.formula
        return tuple(ops.normalize(values, reference=self._reference, mask=real, **options))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._formula.formula, "reference": self._reference}


@keras.saving.register_keras_serializable("tfx_sequences")
class Denormalize(_RealUnits):
    """Turns `(values, center, scale)` back into real units."""

    def call(self, inputs: Sequence[Any]) -> Any:
        return ops.denormalize(*inputs)
