"""Checkpoint folders, on a disk and in a bucket, and the name by which runs share one."""

import dataclasses
import logging
from concurrent import futures

import numpy as np
import pytest

from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.clients import StoreError
from tfx_sequences.pipeline._src.training.loop import (
    Checkpoint,
    CheckpointFolder,
    training_id,
)
from tfx_sequences.pipeline._src.training.plan import TrainerOptions

CHECKPOINT = Checkpoint(1, [np.full(1000, number) for number in range(12)])


def test_a_trainings_id_follows_all_but_where_checkpoints_are_kept():
    def name(data="data", batch_size=4, code="a", steps=25, checkpoints=None):
        task, model = {"type": "binary"}, {"steps": steps}
        options = TrainerOptions(task=task, model=model, checkpoints=checkpoints)
        return training_id(options, data, batch_size, {"code": code})

    assert name(checkpoints="elsewhere") == name()
    assert name() not in {name(steps=26), name(data="other"), name(batch_size=8), name(code="b")}


@pytest.fixture(params=["folder", "minio"])
def uri(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "work")
    request.getfixturevalue("s3")
    return "minio://mlpipeline/checkpoints/work"


def test_a_folder_holds_the_newest_checkpoint_until_it_is_removed(uri):
    folder, neighbour = CheckpointFolder(uri), CheckpointFolder(uri + "2")
    assert folder.read() is None
    for kept in (folder, neighbour):
        kept.write(CHECKPOINT)
    folder.write(dataclasses.replace(CHECKPOINT, step=2))
    found = CheckpointFolder(uri).read()
    np.testing.assert_equal((found.step, found.values), (2, CHECKPOINT.values))
    folder.remove()
    folder.remove()
    assert (folder.read(), neighbour.read().step) == (None, 1)
    neighbour.remove()


def test_trainings_that_share_a_folder_do_not_fail_each_other(uri, caplog):
    def training(_):
        folder = CheckpointFolder(uri)
        folder.write(CHECKPOINT)
        if found := folder.read():
            np.testing.assert_equal(found.values, CHECKPOINT.values)
        folder.remove()

    with futures.ThreadPoolExecutor(2) as threads:
        for _ in range(10):
            list(threads.map(training, range(2), timeout=300))
    assert "damaged" not in caplog.text


@pytest.mark.parametrize("kind", [StoreError, PermissionError])
def test_a_folder_that_cannot_be_removed_does_not_fail_the_training(
    tmp_path, monkeypatch, caplog, kind
):
    def refuse(_):
        raise kind("access denied")

    caplog.set_level(logging.INFO, "tfx_sequences")
    monkeypatch.setattr(filesystem, "remove", refuse)
    CheckpointFolder(str(tmp_path)).remove()
    assert "was not removed (access denied)" in caplog.text


@pytest.mark.parametrize("length", [0, 1, 5000])
def test_a_damaged_checkpoint_is_passed_over(tmp_path, caplog, length):
    (tmp_path / "checkpoint.npz").write_bytes(CHECKPOINT.to_bytes()[:length])
    assert CheckpointFolder(str(tmp_path)).read() is None
    assert "is damaged" in caplog.text
