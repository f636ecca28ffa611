"""Copies to and from S3, against a mock server on loopback."""

from pathlib import Path
from unittest import mock

import pytest

import tfx_sequences as tfxs
from tests.support.s3 import BUCKET
from tfx_sequences._src.io import filesystem, object_store, tfrecord
from tfx_sequences._src.io.clients import MINIO_SECRET_KEY

pytestmark = pytest.mark.usefixtures("s3")


def contents(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("scheme", ["s3", "minio"])
def test_a_folder_goes_up_and_comes_back_without_its_neighbours(tmp_path, scheme):
    (tmp_path / "in" / "a b").mkdir(parents=True)
    (tmp_path / "in" / "a b" / "ü+1.csv").write_text("1")
    (tmp_path / "in" / "c").write_text("22")
    uri = f"{scheme}://{BUCKET}/data"
    object_store.upload(str(tmp_path / "in"), uri)
    object_store.upload(str(tmp_path / "in" / "c"), uri + "-old")
    object_store.download(uri + "/", str(tmp_path / "out"))
    assert contents(tmp_path / "out") == {"a b/ü+1.csv": "1", "c": "22"}
    filesystem.remove(uri)
    assert object_store.names_under(f"{scheme}://{BUCKET}") == ["data-old"]
    object_store.download(uri + "-old", str(tmp_path / "file"))
    assert (tmp_path / "file").read_text() == "22"


def test_a_version_changes_with_the_content_and_folder_markers_are_no_objects(s3):
    versions = set()
    s3.put_object(Bucket=BUCKET, Key="data/", Body=b"")
    for body in (b"1", b"2"):
        s3.put_object(Bucket=BUCKET, Key="data/a", Body=body)
        (name,) = object_store.names_under(f"minio://{BUCKET}/data")
        versions.add(filesystem.version(f"minio://{BUCKET}/data/{name}"))
    assert len(versions) == 2


def test_what_goes_wrong_is_named(monkeypatch):
    with pytest.raises(tfxs.Error, match=r"minio://none/a cannot be reached: .*NoSuchBucket"):
        object_store.names_under("minio://none/a")
    with pytest.raises(tfxs.DataError, match="no file can have"):
        object_store.download(f"minio://{BUCKET}/a", "copy", ["../b"])
    with pytest.raises(tfxs.DataError, match="objects 'b' and 'b/c', but on a disk"):
        object_store.download(f"minio://{BUCKET}/a", "copy", ["b", "b/c"])
    monkeypatch.delenv(MINIO_SECRET_KEY)
    with pytest.raises(tfxs.Error, match=f"needs the variables {MINIO_SECRET_KEY}"):
        object_store.names_under(f"minio://{BUCKET}/a")


def test_a_copy_for_tensorflow_is_made_again_only_when_the_objects_change():
    filesystem.write(path := f"s3://{BUCKET}/model/a", "1")
    first = object_store.for_reading(f"s3://{BUCKET}/model")
    assert object_store.for_reading(f"s3://{BUCKET}/model") == first
    filesystem.write(path, "2")
    second = object_store.for_reading(f"s3://{BUCKET}/model")
    assert (contents(Path(first)), contents(Path(second))) == ({"a": "1"}, {"a": "2"})


def test_a_models_graph_goes_up_last(tmp_path):
    for name in ("a", "saved_model.pb", "z"):
        (tmp_path / name).touch()
    with mock.patch("tfx_sequences._src.io.s3.Client.upload") as copy:
        object_store.upload(str(tmp_path), f"s3://{BUCKET}")
    assert [call.args[1] for call in copy.call_args_list][2:] == [f"{BUCKET}/saved_model.pb"]


def test_a_file_of_records_is_opened_once():
    tfrecord.write_records(path := f"s3://{BUCKET}/a.gz", [b"a", b"b"])
    with mock.patch.object(filesystem, "open_file", wraps=filesystem.open_file) as opening:
        assert [len(records) for records in tfrecord.read_records(path, 100, 100)] == [2]
    assert opening.call_count == 1


def test_an_object_that_is_gone_since_it_was_listed_is_named(tmp_path):
    with pytest.raises(tfxs.DataError, match=f"s3://{BUCKET}/data/gone: there is no such file"):
        object_store.download(f"s3://{BUCKET}/data", str(tmp_path), ["gone"])
