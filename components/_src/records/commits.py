"""Replaces several folders and files of one artifact together, though a store has no such step.

All new files wait in a staging folder inside the artifact. Before the first one moves, a journal
beside it lists every move, and it is deleted after the last. Readers refuse what a journal names.
So whenever the writer is killed, a reader gets the old data, the new data, or an error; and the
new data stays whole until the journal is finished or a later write takes its place.
"""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tfx_sequences._src.errors import DataError, listed
from tfx_sequences._src.records import filesystem
from tfx_sequences._src.records.parallel import in_parallel
from tfx_sequences._src.records.stores.base import Entry

_JOURNAL = ".unfinished"  # Behind the name of its staging folder.
_FORMAT_VERSION = 1


class _Move(NamedTuple):
    """`source` is a path below the staging folder, and `target` one below the artifact."""

    source: str
    target: str
    size: int

    @property
    def replaced(self) -> str:
        """The folder or file, directly in the artifact, that the target is or lies in."""
        return self.target.partition("/")[0]


def commit(staging: str, targets: Mapping[str, str]) -> None:
    """Moves files from `staging` to paths below its parent, and deletes it.

    Each folder that gets a file loses all that it held. The same call may be repeated, whether
    it was interrupted or not.
    """
    if filesystem.exists(staging + _JOURNAL):
        _finish(staging)
        return
    uri = os.path.dirname(staging)
    statuses = dict(zip(targets, in_parallel(filesystem.status, targets), strict=True))
    moves = [
        _Move(source.removeprefix(f"{staging}/"), targets[source], status.size)
        for source, status in statuses.items()
        if status
    ]
    if not moves and all(in_parallel(filesystem.exists, _below(uri, targets.values()))):
        filesystem.remove(staging)  # This has been done before.
        return
    for source, status in statuses.items():
        if not status:
            raise _lost(source, targets[source])
    _write_journal(staging, moves)
    _apply(staging, moves, waiting=moves)


def finish_interrupted(uri: str) -> None:
    """Finishes every commit in `uri` that has begun."""
    for staging in interrupted(filesystem.entries(uri)):
        _finish(staging)


def interrupted(entries: Iterable[Entry]) -> list[str]:
    """Of an artifact with these entries, the staging folders whose commit has begun."""
    journals = (entry for entry in entries if entry.name.endswith(_JOURNAL))
    return [entry.path.removesuffix(_JOURNAL) for entry in journals if entry.name.startswith(".")]


def check_finished(entries: Iterable[Entry], names: Collection[str] | None = None) -> None:
    """Refuses to read an artifact with these entries, or just `names` in it, in mid-commit."""
    for staging in interrupted(entries):
        replaced = {move.replaced for move in _read_journal(staging)}
        if unfinished := replaced if names is None else replaced.intersection(names):
            uri = os.path.dirname(staging)
            raise DataError(
                f"{uri}: the writing of {listed(sorted(unfinished))} has not finished. If the "
                "writer was stopped, run it again, or put what it wrote in place with "
                f"tfx_sequences.data.write_examples({{}}, {uri!r})."
            )


def discard(staging: str) -> None:
    """Deletes a staging folder, unless its commit has begun: it may then hold the only copy."""
    if not filesystem.exists(staging + _JOURNAL):
        filesystem.remove(staging)


def _finish(staging: str) -> None:
    uri, moves = os.path.dirname(staging), _read_journal(staging)

    def is_waiting(move: _Move) -> bool:
        if filesystem.exists(source := os.path.join(staging, move.source)):
            return True
        placed = filesystem.status(os.path.join(uri, move.target))
        if not placed or placed.size != move.size:
            raise _lost(source, move.target)
        return False

    waits = in_parallel(is_waiting, moves)
    _apply(staging, moves, [move for move, wait in zip(moves, waits, strict=True) if wait])


def _apply(staging: str, moves: list[_Move], waiting: list[_Move]) -> None:
    """Old files go last and by name, so a runner's second attempt cannot undo its first."""
    uri = os.path.dirname(staging)
    _take_over(staging, {move.replaced for move in moves})
    folders = {move.replaced for move in moves if move.replaced != move.target}
    for folder in _below(uri, folders):
        filesystem.make_folder(folder)
    filesystem.place(
        {os.path.join(staging, move.source): os.path.join(uri, move.target) for move in waiting}
    )
    present = {
        f"{folder}/{entry.name}"
        for folder in folders
        for entry in filesystem.entries(os.path.join(uri, folder))
    }
    in_parallel(filesystem.remove, _below(uri, present - {move.target for move in moves}))
    _close(staging)


def _take_over(staging: str, names: set[str]) -> None:
    """Strikes `names` from other journals. Writers of other splits are left alone."""
    for other in interrupted(filesystem.entries(os.path.dirname(staging))):
        if os.path.basename(other) == os.path.basename(staging):
            continue
        moves = _read_journal(other)
        rest = [move for move in moves if move.replaced not in names]
        if len(rest) == len(moves):
            continue
        if any(move.replaced != move.target for move in rest):
            _write_journal(other, rest)
        else:  # A recipe is of no use without its examples.
            _close(other)


def _close(staging: str) -> None:
    filesystem.remove(staging)
    filesystem.remove(staging + _JOURNAL)


def _write_journal(staging: str, moves: list[_Move]) -> None:
    filesystem.make_folder(staging)
    journal = {"format_version": _FORMAT_VERSION, "moves": moves}
    filesystem.write(draft := os.path.join(staging, "journal"), json.dumps(journal))
    filesystem.rename(draft, staging + _JOURNAL)


def _read_journal(staging: str) -> list[_Move]:
    """No moves, if its writer has finished meanwhile."""
    path = staging + _JOURNAL
    if (content := filesystem.read_if_present(path)) is None:
        return []
    try:
        journal = json.loads(content)
        if journal.get("format_version", 1) == _FORMAT_VERSION:
            return [_Move(*move) for move in journal["moves"]]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DataError(f"{path} is damaged. Write the examples anew in another folder.") from None
    raise DataError(f"{path} is from a newer tfx-sequences. Finish the writing with that one.")


def _below(uri: str, names: Iterable[str]) -> list[str]:
    return [os.path.join(uri, name) for name in names]


def _lost(source: str, target: str) -> DataError:
    return DataError(f"{source} was deleted before it could become {target}. Write it again.")
