"""Lists the networks that a `model` section asks for, and chooses which of them to average."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import AUTO, ModelOptions
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.numeric import NumericHead
from tfx_sequences.pipeline._src.training.forecasters import Forecasters
from tfx_sequences.pipeline._src.training.loop import EvalWindows
from tfx_sequences.pipeline._src.training.networks import Architecture, NetworkBuilder

_PATIENCE = 4
_SHORTEST_HISTORY = 4  # A shorter one has no spread to speak of.
# Two networks do their work once for each value that they forecast.
_MOST_STEPWISE_VALUES, _STEPWISE_VALUES_IN_A_BATCH = 256, 2048
_LEEWAY_IN_WINDOWS = 3  # On a small eval split, a difference of so many windows means nothing.


class Candidate(NamedTuple):
    architecture: Architecture
    options: ModelOptions


def candidates_for(
    model: ModelOptions, scoring: ScoringOptions, head: Head
) -> dict[str, Candidate]:
    if model.type != AUTO:
        return {model.type: Candidate(getattr(NetworkBuilder, model.type), model)}
    model = model.model_copy(update={"patience": model.patience or _PATIENCE})
    is_forecast = scoring.task.targets and scoring.length >= _SHORTEST_HISTORY
    if not (is_forecast and isinstance(head, NumericHead)):
        names = ["latest", "summary", "dense", "conv"]
        return {name: Candidate(getattr(NetworkBuilder, name), model) for name in names}
    forecasters = Forecasters(head, scoring)
    found = {
        "linear": Candidate(forecasters.linear, model),
        "dense": Candidate(forecasters.dense, model),
    }
    if (values := head.steps * head.channels) <= _MOST_STEPWISE_VALUES:
        size = min(model.batch_size, _STEPWISE_VALUES_IN_A_BATCH // values)
        in_small_batches = model.model_copy(update={"batch_size": size})
        found["stepwise"] = Candidate(forecasters.stepwise, in_small_batches)
        if scoring.seasons:
            found["seasonal"] = Candidate(forecasters.seasonal, in_small_batches)
    return found


def baseline_for(
    seasons: Sequence[int], model: ModelOptions, scoring: ScoringOptions, head: NumericHead
) -> Candidate:
    return Candidate(functools.partial(Forecasters(head, scoring).baseline, seasons), model)


def choose(outputs: Mapping[str, tf.Tensor], windows: EvalWindows, head: Head) -> list[str]:
    """Names as many of the best networks as can be averaged without a clear loss.

    Args:
        outputs: each network's, for the eval windows.
    """

    def loss_of(names: Sequence[str]) -> float:
        loss = windows.loss(head.average([outputs[name] for name in names]))
        return math.inf if math.isnan(loss) else loss

    ranked = sorted(outputs, key=lambda name: loss_of([name]))
    losses = [loss_of(ranked[:count]) for count in range(1, len(ranked) + 1)]
    most = min(losses) * (1 + head.LEEWAY + _LEEWAY_IN_WINDOWS / len(outputs[ranked[0]]))
    return ranked[: max(count for count, loss in enumerate(losses, 1) if loss <= most)]


def average(networks: Sequence[keras.Model], inputs: Mapping[str, Any], head: Head) -> keras.Model:
    if len(networks) == 1:
        return networks[0]
    layer = keras.layers.Lambda(head.average, output_shape=(head.units,))
    return keras.Model(inputs, layer([network(inputs) for network in networks]))
