"""What we write to a bucket can be downloaded by Kubeflow's launcher.

That saves every object as a file, so it fails on an empty object whose key is a folder's.
"""

import subprocess
import sys

import keras
import pytest
from tfx.dsl.io import fileio

import tfx_sequences as tfxs
from tests.support.lab import Lab, series
from tests.support.s3 import BUCKET
from tfx_sequences._src.io import filesystem


@pytest.fixture(params=["s3", "gcs"])
def bucket(request):
    """Returns its URI, and a function that lists its keys as the server has them."""
    store = request.getfixturevalue(request.param)
    if request.param == "gcs":
        return store.bucket, lambda: [name.partition("/")[2] for name in store.objects]
    listing = store.list_objects_v2
    return f"s3://{BUCKET}", lambda: [each["Key"] for each in listing(Bucket=BUCKET)["Contents"]]


def test_no_output_has_a_marker_although_tfx_makes_its_folder_first(bucket, tmp_path):
    (root, keys), lab = bucket, Lab(tmp_path)
    rows = lab.artifact(series([1.0, 2.0, 3.0, 4.0]))
    assert tfxs.SequenceWindower  # Loading any component gives TFX the scheme s3.
    for output in ("examples", "report-0"):
        fileio.makedirs(f"{root}/{output}")
    for _ in range(2):  # The second replaces files, and so deletes some.
        windows = Lab(root).window(rows, length=2, targets="v", horizon=1, into=f"{root}/examples")
    tfxs.data.write_examples({"train": series([1.0])}, f"{root}/written")
    export(windows, f"{root}/model")

    assert {key.split("/")[0] for key in keys()} == {"examples", "report-0", "written", "model"}
    assert [key for key in keys() if key.endswith("/") or "scratch" in key] == []


@pytest.mark.extended
def test_a_new_process_loads_a_model_under_gs_and_reads_only_a_little_ahead(gcs, lab, monkeypatch):
    export(lab.window(series([1.0] * 4), length=2, targets="v", horizon=1), f"{gcs.bucket}/model")
    filesystem.write(f"{gcs.bucket}/large", bytes(20 << 20))
    code = f"""
import tfx_sequences as tfxs, tensorflow as tf
tf.io.gfile.GFile("{gcs.bucket}/large").read(1)
print(*tfxs.Predictor("{gcs.bucket}/model").predict([dict(t=t, v=t) for t in (5, 6)]).prediction)
"""
    monkeypatch.delenv("GCS_READ_CACHE_BLOCK_SIZE_MB")
    assert subprocess.check_output([sys.executable, "-c", code], timeout=300) == b"6.0\n"
    assert gcs.sent >> 20 == 4


def export(windows, folder):
    recipe = tfxs.Recipe.load(windows.examples.uri)
    inputs = recipe.keras_inputs()
    recipe.export(keras.Model(inputs, inputs["history"][:, -1:]), folder)
