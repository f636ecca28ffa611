"""A whole TFX pipeline, from a table to a pushed model, described by one YAML file."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfx_sequences.pipeline._src.config.config import Config, load_config, load_example
    from tfx_sequences.pipeline._src.dag.graph import create_pipeline
    from tfx_sequences.pipeline._src.fitting import FitResult, fit

__all__ = ["Config", "FitResult", "create_pipeline", "fit", "load_config", "load_example"]

_MODULES = {"create_pipeline": "dag.graph", "fit": "fitting", "FitResult": "fitting"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}._src.{_MODULES.get(name, 'config.config')}")
    return getattr(module, name)
