"""Oversampler's work: copying and dropping examples, or synthesising new ones."""

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.engine.operation import NO_UPSTREAM, Upstream
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.transforms.resample.copying import Copying
from tfx_sequences._src.transforms.resample.recounting import Recounting
from tfx_sequences._src.transforms.resample.synthesizing import Synthesizing


def resampling(
    options: ResampleOptions,
    schema: Schema | None = None,
    upstream: Upstream = NO_UPSTREAM,
    *,
    is_packed: bool = False,
) -> Copying:
    """Chooses the operation. Copies stay packed if it is known that all the input is."""
    if options.method != "copy":
        return Synthesizing(options, schema, upstream)
    return (Recounting if is_packed else Copying)(options, schema, upstream)
