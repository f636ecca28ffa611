"""A linear model, with a small network beside it."""

from collections.abc import Mapping
from typing import Any

import keras

from tfx_sequences.pipeline._src.model.options import ModelOptions


def build(inputs: Mapping[str, Any], units: int, options: ModelOptions) -> keras.Model:
    """A network from a recipe's inputs, all flattened, to `[batch, units]`."""
    policy = "mixed_float16" if options.mixed_precision else "float32"
    parts = [keras.layers.Flatten()(tensor) for tensor in inputs.values()]
    hidden = flat = keras.layers.Concatenate()(parts) if len(parts) > 1 else parts[0]
    for size in options.hidden_units:
        hidden = keras.layers.Dense(size, "relu", dtype=policy)(hidden)
    if options.hidden_units:
        hidden = keras.layers.Concatenate()([flat, hidden])
    return keras.Model(inputs, keras.layers.Dense(units, kernel_initializer="zeros")(hidden))
