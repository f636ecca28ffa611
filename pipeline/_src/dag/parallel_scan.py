"""Going through files of windows outside a component's stages, on every core."""

from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import TypeVar

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.engine.threads import usable_cores
from tfx_sequences._src.io.examples_folder import DataFile, read_tables
from tfx_sequences.pipeline._src.counting import count

Summary = TypeVar("Summary")


def summaries(
    files: Iterable[DataFile], summarize: Callable[[Table], Summary]
) -> Iterator[Summary]:
    """One for each block of windows, in order. Each file counts as a part of the step."""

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
