"""Keeps what only a GPU can run out of an exported model."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras

from tfx_sequences._src.errors import DataError


@contextlib.contextmanager
def without_cudnn(model: keras.Model) -> Iterator[None]:
    """Makes LSTM and GRU layers use their plain loop. Beside a GPU they would use cuDNN's op."""
    # Keras has no public way to the layers inside a layer, such as Bidirectional's.
    layers = [layer for layer in model._flatten_layers() if hasattr(layer, "use_cudnn")]
    chosen = [layer.use_cudnn for layer in layers]
    try:
        for layer in layers:
            layer.use_cudnn = False
        yield
    finally:
        for layer, choice in zip(layers, chosen, strict=True):
            layer.use_cudnn = choice


def check_runs_on_cpu(signature: Any) -> None:
    """Refuses a graph with cuDNN's op, as from a `tf.function` that was traced in training."""
    graph = signature.graph.as_graph_def()
    nodes = [*graph.node, *(node for part in graph.library.function for node in part.node_def)]
    for op in (node.op for node in nodes if node.op.startswith("CudnnRNN")):
        raise DataError(
            f"the model has the op {op}, so it could not run without a GPU. Call its LSTM or "
            "GRU outside any tf.function of your own, or give that layer use_cudnn=False."
        )
