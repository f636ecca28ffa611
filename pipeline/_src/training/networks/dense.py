"""A linear model, with a small network beside it."""

import keras

from tfx_sequences.pipeline._src.training.networks.problem import Problem, joined


def build(problem: Problem, policy: str) -> keras.Model:
    """A network from a recipe's inputs, all flattened, to `[batch, units]`."""
    inputs, sizes = problem.keras_inputs(), problem.options.hidden_units
    parts = [part for role in inputs for part in problem.encoded(inputs, role)]
    hidden = flat = joined([keras.layers.Flatten()(part) for part in parts])
    for size in sizes:
        hidden = keras.layers.Dense(size, "relu", dtype=policy)(hidden)
    if sizes:
        hidden = keras.layers.Concatenate()([flat, hidden])
    last = keras.layers.Dense(problem.head.units, kernel_initializer="zeros")
    return keras.Model(inputs, last(hidden))
