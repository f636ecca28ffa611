"""Chooses, checks and locks the folder that a local run writes to."""

import contextlib
import fcntl
import hashlib
import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from tfx_sequences._src.errors import Error, OptionError
from tfx_sequences._src.io.globs import MISREAD

_URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")  # A `Path` keeps only one of the two slashes.

_logger = logging.getLogger("tfx_sequences")


def local_path(option: str, path: str | os.PathLike[str]) -> Path:
    """Refuses a URI, of which `Path` would make a local folder such as `gs:`."""
    if _URI.match(os.fspath(path)):
        raise OptionError(f"{option} should be a path on this machine, not {os.fspath(path)!r}.")
    return Path(path)


def output_folder(option: str, given: str | os.PathLike[str] | None, name: str) -> Path:
    """Returns the folder for the pipeline `name`. It must be local, for its SQLite file."""
    try:
        return local_path(option, given or Path("output", name))
    except OptionError as error:
        raise OptionError(f"{error} For artifacts in a bucket, compile for Kubeflow.") from None


def plain_path(folder: Path, option: str = "--output-dir") -> Path:
    """Returns `folder`, or a link to it if TFX would take its path for a pattern, as `data[1]`.

    The link is the same in every run, since TFX's cache remembers artifacts by their paths.
    """
    target = folder.absolute()
    if not (found := MISREAD.search(str(target))):
        return folder
    problem = f"TFX cannot work in {str(target)!r}, because of the {found[0]!r} in that path"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()
    link = cache / "tfx-sequences" / hashlib.sha256(bytes(target)).hexdigest()[:16]
    refusal = OptionError(f"{problem}. Pass an {option} whose whole path has none.")
    if MISREAD.search(str(link)):
        raise refusal
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(target)
    except OSError:
        raise refusal from None
    target.mkdir(parents=True, exist_ok=True)
    _logger.warning("%s, so it goes there through the link %s.", problem, link)
    return link


def write_whole(path: Path, content: bytes) -> None:
    """Replaces a file atomically, so that it stays as it was if the disk is full."""
    staged = path.with_name(f".{path.name}.partial")
    try:
        staged.write_bytes(content)
        staged.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            staged.unlink()
        raise Error(f"{path} cannot be written ({error.strerror}).") from None


def check_metadata(folder: Path) -> None:
    """Refuses a damaged `metadata.db`, of which ML Metadata says only that a query has failed."""
    if not (path := folder / "metadata.db").exists():
        return
    try:
        with contextlib.closing(sqlite3.connect(path)) as connection:
            (problem,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        raise Error(f"{path} cannot be opened ({error}).") from None
    except sqlite3.DatabaseError as error:
        problem = str(error)
    if problem != "ok":
        raise Error(
            f"{path} is cut off or damaged. Delete it and {folder / 'artifacts'}. The next run "
            "then repeats every step, and the pushed models stay."
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Keeps other runs out of `folder`, and yields the file descriptor that holds the lock.

    The system lifts the lock once no process has that descriptor, however they ended.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "run.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(
                f"another run is using {folder}. Wait until it ends, or pass another --output-dir."
            ) from None
        except OSError as error:
            _logger.warning(
                "%s cannot be locked (%s). Start no other run there.", folder, error.strerror
            )
        yield lock.fileno()
