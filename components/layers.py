"""Keras layers that normalise windows inside a model, as BatchNormalizer does to artifacts.

They survive `model.save` and `keras.models.load_model` once this module is imported. An exported
SavedModel holds only standard ops, and loads without this package.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

import keras
from typing_extensions import Unpack

from tfx_sequences import ops
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.options.normalize import Formula
from tfx_sequences._src.options.signatures import options_among

__all__ = ["Denormalize", "Normalize"]


class _LayerArguments(TypedDict, total=False):
    name: str | None
    trainable: bool
    dtype: Any
    autocast: bool
    activity_regularizer: Any
    input_shape: Sequence[int | None]


class _RealUnits(keras.layers.Layer):
    """Mixed precision would round raw values before their level is taken out."""

    def __init__(self, **layer: Unpack[_LayerArguments]) -> None:
        super().__init__(**{**layer, "dtype": "float32", "autocast": False})


@keras.saving.register_keras_serializable("tfx_sequences")
class Normalize(_RealUnits):
    """Turns `[batch, time]` or `[batch, time, channel]` into `(values, center, scale)`.

    A `window_mask` given as `real=` in the call leaves out padding.

    Args:
        reference: A channel whose statistics are used for all channels.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history after normalising.
        **layer: What every Keras layer takes, such as `name`.
    """

    def __init__(
        self,
        *,
        reference: int | None = None,
        center: Literal["mean", "median", "min", "max", "first", "last"] | None = "mean",
        scale: Literal["std", "range", "iqr", "mad", "mean_abs", "max_abs"] | None = "std",
        op: Literal["subtract", "add"] = "subtract",
        scope: Literal["window", "batch"] = "window",
        min_scale: float = 0.0,
        fill_missing: float | None = None,
        **layer: Unpack[_LayerArguments],
    ) -> None:
        super().__init__(**layer)
        with prefixed("Normalize"):
            self._formula = Formula.parse(options_among(Formula, locals()))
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
