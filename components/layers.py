"""Keras layers that normalise windows inside a model, as BatchNormalizer does to artifacts.

They survive `model.save` and `keras.models.load_model` once this module is imported. An exported
SavedModel holds only standard ops, and loads without this package.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import keras
import tensorflow as tf
from typing_extensions import Unpack

from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.options.normalize import Center, CenterOp, Formula, Scale, Scope
from tfx_sequences._src.tf_ops.fitted_statistics import by_channel
from tfx_sequences._src.tf_ops.graph import keep_or
from tfx_sequences._src.tf_ops.normalize import denormalize, normalize_tensor, over_channels

__all__ = ["Denormalize", "Normalize"]


class _LayerArguments(TypedDict, total=False):
    name: str | None
    trainable: bool
    dtype: Any
    autocast: bool
    activity_regularizer: Any
    input_shape: Sequence[int | None]


class _Float32Layer(keras.layers.Layer):
    """Computes in float32, since mixed precision would round raw values before centring them."""

    def __init__(self, **layer: Unpack[_LayerArguments]) -> None:
        super().__init__(**{**layer, "dtype": "float32", "autocast": False})


@keras.saving.register_keras_serializable("tfx_sequences")
class Normalize(_Float32Layer):
    """Turns `[batch, time]` or `[batch, time, channel]` windows into `(values, center, scale)`.

    Padding is ignored. It may be marked by a Keras mask, as after `Masking`: those rows come out
    as 0, and the values keep the mask. Or pass a `window_mask` as `real=` in the call. The options
    from `center` on are those of [`BatchNormalizer`][tfx_sequences.BatchNormalizer].

    Args:
        reference: The index of a channel whose statistics are used for all channels.
        statistics: Statistics to apply instead of measuring, which are saved with the layer: a
            loaded `statistics.json`, or `(center, scale)` with one number or one for each channel.
        features: The channels' names in `statistics.json`, if it holds several.
        scope: `"batch"` pools the statistics over the batch at hand. Without `statistics`, that
            is an error outside training, since a prediction would depend on its batch.
        **layer: The arguments of every Keras layer, such as `name`.
    """

    def __init__(
        self,
        *,
        reference: int | None = None,
        statistics: Mapping[str, Any] | Sequence[Any] | None = None,
        features: str | Sequence[str] | None = None,
        center: Center | None = "mean",
        scale: Scale | None = "std",
        op: CenterOp = "subtract",
        scope: Scope = "window",
        min_scale: float = 0.0,
        fill_missing: float | None = None,
        **layer: Unpack[_LayerArguments],
    ) -> None:
        super().__init__(**layer)
        with prefixed("Normalize"):
            self._formula = Formula.from_arguments(locals())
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
        """Returns `(values, center, scale)`. `real` is a `window_mask`, and `mask` is Keras's."""
        if self._statistics is None and self._formula.scope == "batch" and not training:
            raise OptionError(
                'Normalize: with scope="batch", a prediction would depend on the other examples '
                'in its batch. Pass fitted ones as statistics, or use scope="window".'
            )
        mask = values_mask if mask is None else mask
        if mask is not None:
            if len(mask.shape) < 2:
                raise DataError(
                    "Normalize: the mask marks whole windows, and not their rows. Give Masking "
                    "windows of shape [batch, time, channel], as Reshape([-1, 1]) does for one "
                    "channel."
                )
            mask = tf.cast(mask, tf.bool)
            real = mask if real is None else mask & tf.cast(real, tf.bool)
        with prefixed("Normalize"):
            values, center, scale = normalize_tensor(
                values, real, self._formula, self._reference, self._statistics
            )
        if mask is not None:  # Later layers multiply by it, which would not rid them of a NaN.
            values = keep_or(over_channels(mask, values), values, 0)
        return values, center, scale

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        """Passes the mask on with the values. The centre and the scale have no rows to mask."""
        return previous_mask, None, None

    def compute_output_spec(self, *arguments: Any, **keywords: Any) -> Any:
        """Traces the layer as in training, since building a model is not inference."""
        if len(arguments) < 3:
            keywords = {**keywords, "training": True}
        return super().compute_output_spec(*arguments, **keywords)

    def get_config(self) -> dict[str, Any]:
        config = {**super().get_config(), **dict(self._formula), "reference": self._reference}
        if self._statistics is not None:
            config["statistics"] = [list(part) for part in self._statistics]
        return config


@keras.saving.register_keras_serializable("tfx_sequences")
class Denormalize(_Float32Layer):
    """Turns `(values, center, scale)` back into real units: `values * scale + center`."""

    def call(self, inputs: Sequence[Any]) -> Any:
        return denormalize(*inputs)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        return previous_mask[0] if previous_mask else None
