"""Replaces several folders and files of an artifact atomically, with a journal.

All new files wait in a staging folder inside the artifact. Before the first one moves, a journal
beside it lists every move, and it is deleted after the last. Readers follow a journal to wherever
each new file lies. So whenever the writer is killed, a reader gets all the old data, if there is
no journal yet, or else all the new.
"""

import contextlib
import json
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.formats import versions
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.parallel import in_parallel

_JOURNAL = ".unfinished"  # The suffix that makes a staging folder's name that of its journal.


class _Move(NamedTuple):
    """Moves `source`, a path below the staging folder, to `target`, one below the artifact.

    Without a source, the target is deleted.
    """

    source: str | None
    target: str
    size: int

    @property
    def replaced(self) -> str:
        """The folder or file, directly in the artifact, that the target is or lies in."""
        return self.target.partition("/")[0]


class CommittedView:
    """Shows an artifact's files as they will be once every commit that has begun is finished.

    It changes nothing, so it serves a read-only folder, and cannot disturb a running writer.
    """

    def __init__(self, uri: str) -> None:
        self._prefix = os.path.join(uri, "")
        self._replaced: set[str] = set()
        self._new: dict[str, tuple[str, _Move]] = {}
        for staging in interrupted(uri):
            moves = [m for m in _read_journal(staging) if m.replaced not in self._replaced]
            self._replaced.update(move.replaced for move in moves)
            self._new.update({self._prefix + m.target: (staging, m) for m in moves if m.source})

    @property
    def new_folders(self) -> set[str]:
        """The names of the folders that get new files. They may not exist yet."""
        return {move.replaced for _, move in self._new.values() if move.replaced != move.target}

    def listing(self, found: Iterable[str], is_wanted: Callable[[str], object]) -> list[str]:
        """Corrects a listing: drops the paths that are replaced, and adds the wanted new ones."""
        kept = [path for path in found if not self._is_replaced(path)]
        return sorted([*kept, *filter(is_wanted, self._new)])

    def locate(self, paths: Iterable[str]) -> list[str]:
        """Returns the present location of each file of a listing."""
        paths = list(paths)
        new = [path for path in paths if path in self._new]
        sources = in_parallel(lambda path: _waiting_source(*self._new[path]), new)
        waiting = dict(zip(new, sources, strict=True))
        return [waiting.get(path) or path for path in paths]

    def _is_replaced(self, path: str) -> bool:
        return path.removeprefix(self._prefix).lstrip("/").partition("/")[0] in self._replaced


def find_file(uri: str, name: str) -> str | None:
    """Returns the present location of an artifact's file, or None if it has no such file."""
    view, path = CommittedView(uri), os.path.join(uri, name)
    found = view.listing(filter(filesystem.exists, [path]), lambda new: new == path)
    return next(iter(view.locate(found)), None)


def commit(staging: str, targets: Mapping[str, str], deleted: Collection[str] = ()) -> None:
    """Moves files from `staging` to paths below its parent, and deletes it.

    Each folder that gets a file loses all that it held, and the parent loses the files `deleted`.
    The same call may be repeated, whether it was interrupted or not.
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
    moves += [_Move(None, name, 0) for name in deleted]
    for other, _ in _overlapping(staging, moves):  # Readers could not tell which is the newer.
        with contextlib.suppress(DataError):  # One that has lost files is taken over instead.
            _finish(other)
    _write_journal(staging, moves)
    try:
        _apply(staging, moves, waiting=targets)
    except KeyboardInterrupt:  # Little is left to do, and other programs read no journal.
        _finish(staging)
        raise


def has_begun(staging: str) -> bool:
    """Tells whether files may already have left `staging`."""
    return filesystem.exists(staging + _JOURNAL) or not filesystem.exists(staging)


def finish_interrupted(uri: str) -> None:
    """Finishes every commit in `uri` that has begun."""
    for staging in interrupted(uri):
        _finish(staging)


def interrupted(uri: str) -> list[str]:
    """Lists the staging folders in `uri` whose commit has begun but not finished."""
    journals = (entry for entry in filesystem.entries(uri) if entry.name.endswith(_JOURNAL))
    return [entry.path.removesuffix(_JOURNAL) for entry in journals if entry.name.startswith(".")]


def discard(staging: str) -> None:
    """Deletes a staging folder, unless its commit has begun: it may then hold the only copy."""
    if not filesystem.exists(staging + _JOURNAL):
        filesystem.remove(staging)


def _waiting_source(staging: str, move: _Move) -> str | None:
    """Returns the path of a move's source, or None if it has been moved already."""
    if move.source is None:
        return None
    if filesystem.exists(source := os.path.join(staging, move.source)):
        return source
    placed = filesystem.status(os.path.join(os.path.dirname(staging), move.target))
    if not placed or placed.size != move.size:
        raise _lost(source, move.target)
    return None


def _finish(staging: str) -> None:
    moves = _read_journal(staging)
    sources = in_parallel(lambda move: _waiting_source(staging, move), moves)
    waiting = {source: move.target for source, move in zip(sources, moves, strict=True) if source}
    _apply(staging, moves, waiting)


def _apply(staging: str, moves: list[_Move], waiting: Mapping[str, str]) -> None:
    """Moves the new files, and deletes the old ones last, so a retry cannot undo the first try."""
    uri = os.path.dirname(staging)
    _take_over(staging, moves)
    folders = {move.replaced for move in moves if move.replaced != move.target}
    for folder in _below(uri, folders):
        filesystem.make_folder(folder)
    filesystem.place({source: os.path.join(uri, target) for source, target in waiting.items()})
    present = {
        f"{folder}/{entry.name}"
        for folder in folders
        for entry in filesystem.entries(os.path.join(uri, folder))
    }
    old = present - {move.target for move in moves}
    deleted = {move.target for move in moves if move.source is None}
    in_parallel(filesystem.remove, _below(uri, old | deleted))
    _close(staging)


def _overlapping(staging: str, moves: list[_Move]) -> Iterator[tuple[str, list[_Move]]]:
    """Yields the other commits that replace what `moves` do, each with its remaining moves."""
    names = {move.replaced for move in moves}
    for other in interrupted(os.path.dirname(staging)):
        if os.path.basename(other) != os.path.basename(staging):
            theirs = _read_journal(other)
            rest = [move for move in theirs if move.replaced not in names]
            if len(rest) < len(theirs):
                yield other, rest


def _take_over(staging: str, moves: list[_Move]) -> None:
    """Removes from other journals what `moves` replace. Writers of other splits are unaffected."""
    for other, rest in _overlapping(staging, moves):
        if any(move.replaced != move.target for move in rest):
            _write_journal(other, rest)
        else:  # A recipe is of no use without its examples.
            _close(other)


def _close(staging: str) -> None:
    filesystem.remove(staging)
    filesystem.remove(staging + _JOURNAL)
    filesystem.remove_markers(os.path.dirname(staging))  # TFX's runners make one for each output.


def _write_journal(staging: str, moves: list[_Move]) -> None:
    filesystem.make_folder(staging)
    version = 1 if all(move.source for move in moves) else versions.JOURNAL.version
    journal = {"format_version": version, "moves": moves}
    filesystem.write(draft := os.path.join(staging, "journal"), json.dumps(journal))
    filesystem.rename(draft, staging + _JOURNAL)


def _read_journal(staging: str) -> list[_Move]:
    """Returns the moves of a commit, or none if its writer has finished meanwhile."""
    path = staging + _JOURNAL
    if (content := filesystem.read_if_present(path)) is None:
        return []
    try:
        journal = json.loads(content)
        versions.JOURNAL.check(journal, path)
        return [_Move(*move) for move in journal["moves"]]
    except DataError:
        raise
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{path} is damaged. Write the examples anew in another folder.") from None


def _below(uri: str, names: Iterable[str]) -> list[str]:
    return [os.path.join(uri, name) for name in names]


def _lost(source: str, target: str) -> DataError:
    return DataError(f"{source} was deleted before it could become {target}. Write it again.")
