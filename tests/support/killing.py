"""Stops a writer at each of its changes to storage in turn, and checks what readers then find."""

import contextlib
import itertools
import json
import threading
from unittest import mock

import tfx_sequences as tfxs
from tests.support.lab import Lab, series
from tfx_sequences._src.beam import io
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.io import clients, commits, examples_folder, filesystem

OLD = {"train": [1, 2, 3], "eval": [4, 5]}  # In files of two rows, so old and new share names.
NEW = {"train": [11, 12], "eval": [14, 15]}
REFUSED = "refused"
_CHANGES = ("write", "rename", "copy_object", "remove", "make_folder")


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(changes, error=Killed, spared=()):
    """No later change takes place, so nothing can tidy up. Yields whether it came to that.

    Those that are `spared` go on working. A KeyboardInterrupt strikes only once.
    """
    counter, struck = itertools.count(), threading.Event()

    def guarded(real):
        def change(path, *more):
            if real.__name__ == "make_folder" and path.startswith(clients.S3_SCHEMES):
                return None
            number = next(counter)
            if number < changes or (error is KeyboardInterrupt and number > changes):
                return real(path, *more)
            if real.__name__ == "remove" and not struck.is_set():  # A folder goes file by file.
                for file in filesystem.files_under(path)[:-1][:1]:
                    real(file)
            if real.__name__ == "write" and not struck.is_set():
                real(path, more[0][: len(more[0]) // 2])
            struck.set()
            raise error

        return change

    with contextlib.ExitStack() as stack:
        for name in set(_CHANGES) - set(spared):
            change = guarded(getattr(filesystem, name))
            stack.enter_context(mock.patch.object(filesystem, name, change))
        stack.enter_context(contextlib.suppress(error))
        yield struck


def rows(times):
    return {split: [series([1.0], start=t)[0] for t in ts] for split, ts in times.items()}


def found(uri):
    """Each split's times, if it can be read."""

    def times(split):
        try:
            tables = examples_folder.read_tables(examples_folder.find_split(uri, split))
            return sorted(row["t"][0] for table in tables for row in table.to_dicts())
        except tfxs.DataError:
            return REFUSED

    return {split: times(split) for split in OLD}


def by_data(uri, _):
    return lambda: tfxs.data.write_examples(rows(NEW), uri)


def by_component(uri, folder):
    lab = Lab(folder)
    given = lab.artifact(rows(NEW))
    return lambda: lab.normalize(given, into=uri)


def by_beam(uri, _):
    """Its last step, which a runner repeats with the same shards."""
    scratch = Scratch(examples_folder.new_scratch_folder(uri))
    blocks = [tfxs.beam.Block.from_dicts(some, split) for split, some in rows(NEW).items()]
    shards = [shard for block in blocks for shard in io._write(block, scratch)]
    return lambda: io._commit(shards, scratch)


def check_every_kill(root, folder, writer, over_old):
    unfinished = 0
    for changes in itertools.count():
        uri = f"{root}/{changes}"
        if over_old:
            with mock.patch("tfx_sequences._src.tf_data.examples._EXAMPLES_PER_FILE", 2):
                tfxs.data.write_examples(rows(OLD), uri)
        write = writer(uri, f"{folder}/{changes}")
        with killed_after(changes) as struck:
            write()
        state = found(uri)
        assert state in (OLD if over_old else dict.fromkeys(OLD, REFUSED), NEW), changes
        unfinished += bool(commits.interrupted(uri))
        if writer is by_component:
            assert bool(commits.find_file(uri, "recipe.json")) == (state == NEW), changes
        if not struck.is_set():
            break
        write()
        assert found(uri) == NEW, changes
        assert not any(entry.name.endswith(".unfinished") for entry in filesystem.entries(uri))
    assert state == NEW
    assert unfinished > 2
    names = {entry.name for entry in filesystem.entries(uri)}
    assert names - {"recipe.json"} == {"Split-train", "Split-eval"}
    if writer is by_component:
        assert json.loads(filesystem.read(f"{uri}/recipe.json"))["steps"]
