"""Keras layers that normalise windows inside a model, as BatchNormalizer does to artifacts.

They survive `model.save` and `keras.models.load_model` once this module is imported. An exported
SavedModel holds only standard ops, and loads without this package.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import keras
import tensorflow as tf
from typing_extensions import Unpack

from tfx_sequences import ops
from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.options.normalize import Formula
from tfx_sequences._src.options.signatures import options_among
from tfx_sequences._src.tf_ops.fitted_statistics import by_channel
from tfx_sequences._src.tf_ops.normalize import apply_by_channel, over_channels
from tfx_sequences._src.tf_ops.select import keep_or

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

    Padding counts for nothing. Keras's own mask marks it, as after `Masking`: those rows come out
    as 0, and the values keep the mask. Or a `window_mask` does, given as `real=` in the call.

    Args:
        reference: A channel whose statistics are used for all channels.
        statistics: To use instead of measuring: a BatchNormalizer's `statistics.json`, loaded; or
            `(center, scale)`, with a number or one a channel. They are saved with the layer.
        features: The channels' names in `statistics.json`, if it holds several.
        center: `mean`, `median`, `min`, `max`, `first`, `last` or None.
        scale: `std` (ddof 0), `range`, `iqr`, `mad` (unscaled), `mean_abs`, `max_abs` or None. Of
            the raw values; quantiles as NumPy's default.
        op: `"add"` adds the centre instead of subtracting it.
        scope: `"window"`: each window has its own statistics. `"batch"`: a whole split shares them,
            or for tensors the batch at hand.
        min_scale: A floor on the scale, for windows that are nearly flat.
        fill_missing: Replaces NaN in the history and in known values after normalising.
        **layer: What every Keras layer takes, such as `name`.
    """

    def __init__(
        self,
        *,
        reference: int | None = None,
        statistics: Mapping[str, Any] | Sequence[Any] | None = None,
        features: str | Sequence[str] | None = None,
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
            if statistics is not None:
                statistics = by_channel(statistics, features, reference)
            elif features is not None:
                raise OptionError("features has an effect only with statistics.")
        self._reference, self._statistics = reference, statistics

    def call(
        self,
        values: Any,
        real: Any = None,
        training: bool | None = None,
        mask: Any = None,
        values_mask: Any = None,  # Keras's name for `mask` in a call with several tensors.
    ) -> tuple[Any, ...]:
        if self._statistics is None and self._formula.scope == "batch" and not training:
            raise OptionError(
                'Normalize: with scope="batch", a prediction would depend on the other examples '
                'in its batch. Pass fitted ones as statistics, or use scope="window".'
            )
        mask = values_mask if mask is None else mask
        if mask is None:
            return self._normalized(values, real)
        if len(mask.shape) < 2:
            raise DataError(
                "Normalize: the mask marks whole windows, and not their rows. Give Masking windows "
                "of shape [batch, time, channel], as Reshape([-1, 1]) does for one channel."
            )
        mask = tf.cast(mask, tf.bool)
        real = mask if real is None else mask & tf.cast(real, tf.bool)
        normalized, center, scale = self._normalized(values, real)
        # Later layers multiply by the mask, which would not rid them of a NaN.
        return keep_or(over_channels(mask, normalized), normalized, 0), center, scale

    def _normalized(self, values: Any, real: Any) -> tuple[Any, ...]:
        if self._statistics is not None:
            return tuple(apply_by_channel(values, real, self._statistics, self._formula))
        options = self._formula.formula
        return tuple(ops.normalize(values, reference=self._reference, mask=real, **options))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        """The centre and the scale have no rows to mask."""
        return previous_mask, None, None

    def compute_output_spec(self, *arguments: Any, **keywords: Any) -> Any:
        """Building a model is not inference."""
        if len(arguments) < 3:
            keywords = {**keywords, "training": True}
        return super().compute_output_spec(*arguments, **keywords)

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), **self._formula.formula, "reference": self._reference}
        if self._statistics is not None:
            config["statistics"] = [list(part) for part in self._statistics]
        return config


@keras.saving.register_keras_serializable("tfx_sequences")
class Denormalize(_RealUnits):
    """Turns `(values, center, scale)` back into real units."""

    def call(self, inputs: Sequence[Any]) -> Any:
        return ops.denormalize(*inputs)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return previous_mask[0] if previous_mask else None
