"""One map over time, shared by all targets, and linear terms for the other inputs."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from tfx_sequences.pipeline._src.tasks.forecast import ForecastHead
from tfx_sequences.pipeline._src.training.networks.problem import Problem, along_last_axis, joined


def build(problem: Problem, policy: str) -> keras.Model:
    """It has no hidden layers, so it computes in float32 under any `policy`."""
    inputs, forecast = problem.keras_inputs(), problem.forecast
    if not forecast:
        parts = [part for role in inputs for part in problem.encoded(inputs, role)]
        return keras.Model(inputs, _linear_in(parts, problem.head.units))

    output = over_time(problem, inputs, forecast)
    others = problem.encoded(inputs, "history", without=problem.own_channels)
    parts = [
        *map(_recent_means, others),
        *problem.encoded(inputs, "known"),
        # A window's level would let it forecast a return to levels that a series has left.
        *problem.encoded(inputs, "static", without=problem.levels),
    ]
    return keras.Model(inputs, output + _linear_in(parts, forecast.units) if parts else output)


def over_time(problem: Problem, inputs: Mapping[str, Any], head: ForecastHead) -> Any:
    """Each target's last value, moved by a linear map of its own history: `[batch, units]`."""
    last, distances = problem.from_last_value(head)(inputs["history"])
    # Neighbouring rows move together, so unscaled, a step of Adam would grow with the length.
    distances *= problem.recipe.length**-0.25
    shared_map = keras.layers.Dense(head.steps * head.parts, kernel_initializer="zeros")
    moves = along_last_axis(shared_map, distances)
    is_point = np.float32(np.arange(head.steps * head.parts) % head.parts == 0)
    by_target = keras.ops.reshape(
        moves + last * is_point, [-1, len(head.channels), head.steps, head.parts]
    )
    return keras.layers.Flatten()(keras.ops.transpose(by_target, [0, 2, 1, 3]))


def _recent_means(history: Any) -> Any:
    """The means of the last row, of the 1, 2, 4, ... before it: far fewer weights than rows."""
    length = history.shape[1]
    stretch = np.ceil(np.log2(np.arange(length, 0, -1))).astype(int)
    weights = np.eye(stretch[0] + 1, dtype=np.float32)[stretch]
    weights /= weights.sum(axis=0)
    by_channel = keras.ops.transpose(history, [0, 2, 1])
    return along_last_axis(lambda rows: keras.ops.matmul(rows, weights), by_channel)


def _linear_in(parts: list[Any], units: int) -> Any:
    flat = joined([keras.layers.Flatten()(part) for part in parts])
    return keras.layers.Dense(units, kernel_initializer="zeros")(flat)
