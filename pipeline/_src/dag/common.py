"""What the pipeline's own small components share."""

from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any, TypeVar

from tfx import types
from tfx.types.component_spec import ExecutionParameter

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.io.examples_folder import DataFile, read_tables
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.counting import count

Summary = TypeVar("Summary")


def parameters(*names: str) -> dict[str, ExecutionParameter]:
    """Returns a `ComponentSpec`'s parameters, which are optional and may be RuntimeParameters."""
    names = (*names, "package_version")
    return {name: ExecutionParameter(type=Any, optional=True) for name in names}


def create_spec(spec_class: Any, **arguments: Any) -> types.ComponentSpec:
    """Creates a spec with new output channels, and with the package's version in its cache key."""
    outputs = {name: types.Channel(type=kind.type) for name, kind in spec_class.OUTPUTS.items()}
    return spec_class(package_version=__version__, **arguments, **outputs)


def parallel_scan(
    files: Iterable[DataFile], summarize: Callable[[Table], Summary]
) -> Iterator[Summary]:
    """Yields a summary of each block in order, using every core, and counts files as progress."""

    def of_file(file: DataFile) -> list[Summary]:
        # The step that wrote the records has held them to the user's limit.
        return [summarize(table) for table in read_tables([file], max_record_bytes=2**62)]

    threads = futures.ThreadPoolExecutor(usable_cores())
    try:
        for some in threads.map(of_file, files):
            count(1)
            yield from some
    finally:
        threads.shutdown(cancel_futures=True)
