"""Notices that files of a split are gone, from names such as `data-00000-of-00002.gz`."""

import collections
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import filesystem

PREFIX = "data_tfrecord"  # As stock ExampleGens name their files.
RECOVERY = (
    "Restore what is missing, or write the examples anew: if a pipeline made them, move that "
    "artifact's whole folder away or turn the cache off, and run the pipeline again."
)

_NUMBERED = re.compile(r"(?P<stem>.*)-(?P<number>\d+)-of-(?P<total>\d+)(?P<suffix>[^/]*)")


def shard_name(number: int, total: int) -> str:
    return f"{PREFIX}-{number:05d}-of-{total:05d}.gz"


def check_folder(folder: str, paths: Sequence[str]) -> None:
    """Refuses a split's folder, whose files are `paths`, if some are gone."""

    @functools.cache
    def names_in_all_splits() -> Mapping[str, int]:
        everywhere = filesystem.files_under(os.path.dirname(folder))
        return collections.Counter(map(os.path.basename, everywhere))

    check_shards(
        folder, paths, lambda absent: not _in_another_split(absent, paths[0], names_in_all_splits)
    )


def check_shards(place: str, paths: Sequence[str], is_wanted: Callable[[str], bool]) -> None:
    """Refuses a split without files, or without a shard that its other files' names promise."""
    if not paths:
        raise DataError(f"{place} has no files, though even an empty split has one. {RECOVERY}")
    for path in paths:
        filesystem.check_name(path)
    for absent in filter(is_wanted, _absent(paths)):
        raise DataError(f"the shard {absent} is missing. {RECOVERY}")


def _absent(paths: Iterable[str]) -> Iterator[str]:
    series: dict[tuple[str, int], list[re.Match[str]]] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, paths)):
        series.setdefault((match["stem"], int(match["total"])), []).append(match)
    for (stem, total), matches in series.items():
        present, like = {int(match["number"]) for match in matches}, matches[0]
        first = 1 if total in present else 0  # Some writers count from 1.
        for number in range(first, first + total):
            if number not in present:
                digits = str(number).zfill(len(like["number"]))
                yield f"{stem}-{digits}-of-{like['total']}{like['suffix']}"


def _in_another_split(absent: str, present: str, names: Callable[[], Mapping[str, int]]) -> bool:
    """Whether someone has dealt the shards of one data set out among the splits, each to one."""
    name = os.path.basename(absent)
    return not name.startswith(PREFIX) and names()[name] == names()[os.path.basename(present)] == 1
