"""Oversampler's work."""

from tfx_sequences._src.operations.resampling.copying import Copying
from tfx_sequences._src.operations.resampling.synthesizing import Synthesizing
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.records.layout import Layout


def resampling(options: ResampleOptions, schema: Layout | None = None) -> Copying:
    return (Copying if options.method == "copy" else Synthesizing)(options, schema)
