"""A version appears in the serving folder whole, or not at all."""

import os

import pytest
from tfx.dsl.io import fileio
from tfx.proto import pusher_pb2
from tfx.types import standard_artifacts
from tfx.utils import proto_utils

from tests.support.s3 import BUCKET
from tfx_sequences._src.io import filesystem
from tfx_sequences.pipeline._src.dag import pusher

FILES = ["saved_model.pb", "variables/variables.index"]


@pytest.fixture
def push(tmp_path):
    for name in FILES:
        (path := tmp_path / "model/Format-Serving" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    model = standard_artifacts.Model()
    model.uri, model.is_external = str(tmp_path / "model"), False

    def push(serving):
        pushed = standard_artifacts.PushedModel()
        pushed.uri = str(tmp_path / "pushed")
        wanted = pusher_pb2.PushDestination(filesystem={"base_directory": str(serving)})
        properties = {"push_destination": proto_utils.proto_to_json(wanted)}
        pusher.Executor().Do({"model": [model]}, {"pushed_model": [pushed]}, properties)
        return pushed.get_string_custom_property("pushed_destination")

    return push


def test_no_numbered_folder_is_there_while_files_are_copied(push, tmp_path, monkeypatch):
    copy, seen, serving = fileio.copy, set(), tmp_path / "serving"

    def watched(*paths, **how):
        seen.update(filter(str.isdecimal, os.listdir(serving)))
        copy(*paths, **how)

    monkeypatch.setattr(fileio, "copy", watched)
    version = push(serving)
    assert (seen, os.listdir(serving)) == (set(), [os.path.basename(version)])
    assert filesystem.files_under(version) == [f"{version}/{name}" for name in FILES]

    monkeypatch.setattr(fileio, "copy", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        push(serving)
    assert os.listdir(serving) == [os.path.basename(version)]


@pytest.mark.parametrize("store", ["disk", "s3", "gcs"])
def test_two_pushes_in_one_second_are_two_versions(push, tmp_path, request, monkeypatch, store):
    found = None if store == "disk" else request.getfixturevalue(store)
    serving = {"disk": tmp_path, "s3": f"s3://{BUCKET}"}.get(store) or found.bucket
    monkeypatch.setattr("tfx.components.pusher.executor.time", Clock)
    versions = [push(f"{serving}/serving") for _ in range(2)]
    assert versions == [f"{serving}/serving/7", f"{serving}/serving/8"]
    assert filesystem.files_under(f"{serving}/serving") == [
        f"{version}/{name}" for version in versions for name in FILES
    ]


class Clock:
    @staticmethod
    def time():
        return 7
