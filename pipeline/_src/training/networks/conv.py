"""Causal convolutions over the history, and a small network that adds the other inputs."""

from collections.abc import Mapping
from typing import Any

import keras

from tfx_sequences.pipeline._src.tasks.forecast import ForecastHead
from tfx_sequences.pipeline._src.training.networks.linear import over_time
from tfx_sequences.pipeline._src.training.networks.problem import Problem, along_last_axis, joined

_KERNEL = 3


def build(problem: Problem, policy: str) -> keras.Model:
    inputs, options, forecast = problem.keras_inputs(), problem.options, problem.forecast
    # A forecast is not shown the level of a window, which drifts away from what was learnt.
    parts = problem.encoded(inputs, "static", without=problem.levels if forecast else ())
    for history in problem.encoded(inputs, "history", changes=True):
        parts += _summaries(history, options.filters, policy)
    parts += map(keras.layers.Flatten(), problem.encoded(inputs, "known"))
    hidden = joined(parts)
    for size in options.hidden_units:
        hidden = keras.layers.Dropout(options.dropout, dtype=policy)(hidden)
        hidden = keras.layers.Dense(size, "relu", dtype=policy)(hidden)
    hidden = keras.layers.Dropout(options.dropout, dtype=policy)(hidden)
    output = keras.layers.Dense(problem.head.units, kernel_initializer="zeros")(hidden)
    if forecast:
        output += over_time(problem, inputs, forecast)
        if "known" in inputs:
            output += _at_each_step(problem, inputs, hidden, forecast, policy)
    return keras.Model(inputs, output)


def _summaries(history: Any, filters: int, policy: str) -> list[Any]:
    """The last row of each layer. Each has half the rows of the one before, until one is left.

    That equals dilated convolutions, without the rows that the last does not depend on.
    """
    summaries = [history[:, -1]]
    while True:
        rows = history.shape[1]
        history = keras.layers.ZeroPadding1D((_KERNEL - 2 + rows % 2, 0), dtype=policy)(history)
        history = keras.layers.Conv1D(filters, _KERNEL, 2, activation="relu", dtype=policy)(history)
        summaries.append(history[:, -1])
        if history.shape[1] == 1:
            return summaries


def _at_each_step(
    problem: Problem, inputs: Mapping[str, Any], hidden: Any, head: ForecastHead, policy: str
) -> Any:
    """What each step's own known values add. All steps share the weights."""
    (known,), width = problem.encoded(inputs, "known"), problem.options.filters
    context = keras.layers.Dense(width, dtype=policy)(hidden)[:, None]
    mixed = keras.ops.relu(
        along_last_axis(keras.layers.Dense(width, dtype=policy), known) + context
    )
    last = keras.layers.Dense(head.units // head.steps, kernel_initializer="zeros")
    return keras.layers.Flatten()(along_last_axis(last, joined([mixed, known])))
