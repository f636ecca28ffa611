"""The components' operations as Beam PTransforms, for pipelines without TFX.

Their elements are [`Block`][tfx_sequences.beam.Block]s, each with many examples of one split.
`Window(...).with_report()`, and likewise the others, also returns the component's report.
"""

from tfx_sequences._src.beam.io import ReadExamples, ToBlocks, ToDicts, WriteExamples
from tfx_sequences._src.beam.transforms import (
    FilterMap,
    Join,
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
    "Join",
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
