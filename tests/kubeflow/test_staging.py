"""What a pod selects, fingerprints, downloads and uploads."""

import json
from pathlib import Path

import pytest
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support.s3 import BUCKET
from tfx_sequences._src.io import object_store
from tfx_sequences.kubeflow._src.staging import InputData
from tfx_sequences.pipeline._src.dag import previous_model

SERVING = f"minio://{BUCKET}/serving"
SPANS = json.dumps({"splits": [{"name": "all", "pattern": "span-{SPAN}/*"}]})


@pytest.fixture
def look(tmp_path_factory):
    def look(base, **properties):
        return InputData({"input_base": base, **properties}, tmp_path_factory.mktemp("pod"))

    return look


@pytest.fixture(params=["store", "volume"])
def place(request, tmp_path):
    """A folder's location, and a function that writes a file below it."""
    if request.param == "store":
        s3 = request.getfixturevalue("s3")
        return f"minio://{BUCKET}/in", lambda name, text: s3.put_object(
            Bucket=BUCKET, Key=f"in/{name}", Body=text
        )

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    return str(tmp_path), write


def test_the_fingerprint_follows_the_files_that_would_be_read(place, look):
    base, write = place
    write("span-2/a.csv", "v\n1")
    prints = [look(base, input_config=SPANS).fingerprint()]
    for name in ("span-1/old.csv", "serving/model", "span-2/a.csv", "span-2/b.csv", "span-3/a.csv"):
        write(name, "v\n22")
        prints.append(look(base, input_config=SPANS).fingerprint())
    assert [prints.index(found) for found in prints] == [0, 0, 0, 3, 4, 5]


def test_only_the_newest_span_is_downloaded(s3, look):
    for span in (1, 2):
        s3.put_object(Bucket=BUCKET, Key=f"in/span-{span}/a.csv", Body=f"v\n{span}")
    data = look(f"minio://{BUCKET}/in/", input_config=SPANS)
    data.download()
    assert [p.read_text() for p in sorted(Path(data.base).glob("*/a.csv"))] == ["", "v\n2"]


def test_one_object_keeps_its_name_and_a_missing_one_is_named_by_its_uri(s3, look):
    s3.put_object(Bucket=BUCKET, Key="a.jsonl", Body="{}")
    data = look(f"s3://{BUCKET}/a.jsonl")
    data.download()
    assert (Path(data.base).name, Path(data.base).read_text()) == ("a.jsonl", "{}")
    with pytest.raises(tfxs.DataError, match=f"no file or folder 's3://{BUCKET}/a'"):
        look(f"s3://{BUCKET}/a")


def save(folder, graph):
    (folder / "variables").mkdir(parents=True)
    (folder / "variables" / "variables.index").write_text("index")
    (folder / "saved_model.pb").write_text(graph)


def test_the_newest_whole_pushed_model_other_than_the_candidate_is_the_previous_one(s3, tmp_path):
    for version in ("2", "10", "11"):
        save(tmp_path / version, graph=version)
        object_store.upload(str(tmp_path / version), f"{SERVING}/{version}")
    s3.put_object(Bucket=BUCKET, Key="serving/12/variables/variables.index", Body=b"")

    candidate, previous = standard_artifacts.Model(), standard_artifacts.Model()
    candidate.uri, previous.uri = str(tmp_path / "candidate"), str(tmp_path / "previous")
    save(tmp_path / "candidate" / "Format-Serving", graph="11")
    previous_model.PreviousModel.test_call(candidate, previous, SERVING, package_version="")
    assert (tmp_path / "previous" / "Format-Serving" / "saved_model.pb").read_text() == "10"
