"""A whole TFX pipeline, from a table to a pushed model, described by one YAML file."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfx_sequences.pipeline._src.config.config import Config, load_config, load_example
    from tfx_sequences.pipeline._src.dag.graph import create_pipeline

__all__ = ["Config", "create_pipeline", "load_config", "load_example"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "create_pipeline":
        from tfx_sequences.pipeline._src.dag import graph

        return graph.create_pipeline
    from tfx_sequences.pipeline._src.config import config

    return getattr(config, name)
