"""A linear model, with a small network beside it."""

import keras

from tfx_sequences.pipeline._src.model.options import ModelOptions


def build(width: int, units: int, options: ModelOptions) -> keras.Model:
    """A network from `[batch, width]` to `[batch, units]`."""
    policy = "mixed_float16" if options.mixed_precision else "float32"
    hidden = inputs = keras.Input([width])
    for size in options.hidden_units:
        hidden = keras.layers.Dense(size, "relu", dtype=policy)(hidden)
    if options.hidden_units:
        hidden = keras.layers.Concatenate()([inputs, hidden])
    return keras.Model(inputs, keras.layers.Dense(units, kernel_initializer="zeros")(hidden))
