import pytest

import tfx_sequences as tfxs
from tests.s3 import BUCKET
from tfx_sequences._src.records import object_store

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
    object_store.remove(uri)
    assert [found[:2] for found in object_store.list_objects(f"{scheme}://{BUCKET}")] == [
        ("data-old", 2)
    ]
    object_store.download(uri + "-old", str(tmp_path / "file"))
    assert (tmp_path / "file").read_text() == "22"


def test_a_version_changes_with_the_content_and_folder_markers_are_no_objects(s3):
    versions = set()
    s3.put_object(Bucket=BUCKET, Key="data/", Body=b"")
    for body in (b"1", b"2"):
        s3.put_object(Bucket=BUCKET, Key="data/a", Body=body)
        (found,) = object_store.list_objects(f"minio://{BUCKET}/data")
        versions.add(found.version)
    assert len(versions) == 2


def test_what_goes_wrong_is_named(monkeypatch):
    with pytest.raises(tfxs.Error, match=r"minio://none/a cannot be reached: .*NoSuchBucket"):
        object_store.list_objects("minio://none/a")
    with pytest.raises(tfxs.DataError, match="no file can have"):
        object_store.download(f"minio://{BUCKET}/a", "copy", ["../b"])
    monkeypatch.delenv(object_store.MINIO_SECRET_KEY)
    with pytest.raises(tfxs.Error, match=f"needs the variables {object_store.MINIO_SECRET_KEY}"):
        object_store.list_objects(f"minio://{BUCKET}/a")
