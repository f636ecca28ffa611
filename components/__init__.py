"""TFX components that window, rebalance and normalise sequences."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tfx_sequences._src.errors import DataError, Error, OptionError
from tfx_sequences._version import __version__

# Without these, TensorFlow takes a whole GPU for the smallest model, and reads 64 MB ahead in each
# file under gs://. It reads the second as it is imported, so they are set as early as can be.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("GCS_READ_CACHE_BLOCK_SIZE_MB", "4")

if TYPE_CHECKING:
    from tfx_sequences import beam as beam
    from tfx_sequences import data as data
    from tfx_sequences import layers as layers
    from tfx_sequences import ops as ops
    from tfx_sequences._src.recipe.recipe import Recipe
    from tfx_sequences._src.serving.predictor import Predictor
    from tfx_sequences._src.tfx.report_artifact import Report
    from tfx_sequences.batch_normalizer import BatchNormalizer
    from tfx_sequences.bulk_predictor import BulkPredictor, Predictions
    from tfx_sequences.filter_mapper import FilterMapper
    from tfx_sequences.joiner import Joiner
    from tfx_sequences.oversampler import Oversampler
    from tfx_sequences.regridder import Regridder
    from tfx_sequences.sequence_windower import SequenceWindower
    from tfx_sequences.table_example_gen import TableExampleGen

__all__ = [
    "BatchNormalizer",
    "BulkPredictor",
    "DataError",
    "Error",
    "FilterMapper",
    "Joiner",
    "OptionError",
    "Oversampler",
    "Predictions",
    "Predictor",
    "Recipe",
    "Regridder",
    "Report",
    "SequenceWindower",
    "TableExampleGen",
    "__version__",
]

# Imported on first use: TFX takes seconds to load, and `data`, `ops` and the CLI do without it.
_MODULES = {
    "BatchNormalizer": "batch_normalizer",
    "BulkPredictor": "bulk_predictor",
    "FilterMapper": "filter_mapper",
    "Joiner": "joiner",
    "Oversampler": "oversampler",
    "Recipe": "_src.recipe.recipe",
    "Predictions": "bulk_predictor",
    "Predictor": "_src.serving.predictor",
    "Regridder": "regridder",
    "Report": "_src.tfx.report_artifact",
    "SequenceWindower": "sequence_windower",
    "TableExampleGen": "table_example_gen",
}


def _load(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    if name in ("beam", "data", "layers", "ops"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # Otherwise a type checker would accept any name, however it is spelt.
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
