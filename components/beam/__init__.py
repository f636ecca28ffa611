"""The components' work as Beam transforms, for pipelines without TFX.

Elements are `Block`s of many examples each.
"""

from tfx_sequences._src.beam.io import ReadExamples, ToBlocks, ToDicts, WriteExamples
from tfx_sequences._src.beam.transforms import (
    FilterMap,
    Normalize,
    Oversample,
    Regrid,
    Reported,
    Window,
)
from tfx_sequences._src.columnar.block import Block

__all__ = [
    "Block",
    "FilterMap",
    "Normalize",
    "Oversample",
    "ReadExamples",
    "Regrid",
    "Reported",
    "ToBlocks",
    "ToDicts",
    "Window",
    "WriteExamples",
]
