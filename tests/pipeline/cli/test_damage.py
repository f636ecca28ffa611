"""A file that is cut off, or a full disk, gives one message with advice, and status 2."""

import json
import resource
import shutil
import subprocess

import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.configs import FORECAST, saved
from tests.support.machines import COMMAND, TIME_LIMIT
from tfx_sequences._src.columnar.decoding import decode
from tfx_sequences._src.io.checksums import checksums_under, write_checksums
from tfx_sequences._src.serving.loaded_model import LoadedModel
from tfx_sequences.pipeline._src.runner import pushing
from tfx_sequences.pipeline._src.runner.events import RunFinished

FILES = [
    "saved_model.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
    "assets/words.txt",
]


def cut(path, share=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    (folder / "words.txt").write_text("a\nb\nc\nd\n")
    root = tf.Module()
    root.weights, root.words = tf.Variable([1.0] * 99), tf.saved_model.Asset(f"{folder}/words.txt")
    serve = tf.function(
        lambda x: {"y": root.weights}, input_signature=[tf.TensorSpec([None], "string")]
    )
    tf.saved_model.save(root, f"{folder}/model", serve)
    write_checksums(f"{folder}/model")
    assert LoadedModel(f"{folder}/model").predict(decode([b""]))["y"].sum() == 99
    return folder / "model"


@pytest.fixture
def pushed(exported, tmp_path):
    """The result of a run that has pushed version 7."""
    trained = tmp_path / "artifacts/Trainer/model/1/Format-Serving"
    for folder in (tmp_path / "serving/7", tmp_path / "pushed", trained):
        shutil.copytree(exported, folder)
    return RunFinished(
        report="", pushed_model=f"{tmp_path}/pushed", trained_model=str(trained), examples=""
    )


@pytest.mark.parametrize("share", [0, 0.5, 0.99])
@pytest.mark.parametrize("name", FILES)
def test_a_cut_off_model_is_refused_and_pushed_again(exported, pushed, tmp_path, name, share):
    serving = tmp_path / "serving"
    assert pushing.newest_version(serving, pushed) == serving / "7"
    cut(serving / "7" / name, share)
    with pytest.raises(
        tfxs.DataError, match=r"7 cannot be loaded.*cut off.*pushes its model again"
    ):
        tfxs.Predictor(serving)
    fresh = pushing.newest_version(serving, pushed)
    assert list(serving.iterdir()) == [fresh]
    assert checksums_under(str(fresh)) == checksums_under(str(exported))


def test_a_damaged_copy_in_the_cache_is_never_pushed(pushed, tmp_path):
    cut(tmp_path / "pushed" / FILES[2])
    assert pushing.newest_version(tmp_path / "serving", pushed).name == "7"
    shutil.rmtree(tmp_path / "serving")
    with pytest.raises(tfxs.DataError, match=r"is damaged. Pass --no-cache"):
        pushing.newest_version(tmp_path / "serving", pushed)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("pushed.json", ["predict", "pumps.yaml", "pumps.csv"]),
        ("report.json", ["show", "output/pumps"]),
        ("metadata.db", ["run", "pumps.yaml"]),
    ],
)
def test_a_cut_off_file_of_a_run_is_named(cli, tmp_path, name, arguments):
    saved(tmp_path, FORECAST)
    (tmp_path / "output/pumps").mkdir(parents=True)
    (tmp_path / "output/pumps" / name).write_text('{"format_ver')
    (line,) = cli(*arguments, status=2).splitlines()
    assert line.startswith(f"error: output/pumps/{name} is cut off or damaged. ")


def test_a_folder_that_cannot_be_made_is_named(cli, tmp_path):
    shown = cli("run", saved(tmp_path, FORECAST), "--output-dir", "pumps.csv/out", status=2)
    assert shown == "error: pumps.csv/out: Not a directory.\n"


def test_a_full_disk_leaves_no_cut_off_file(tmp_path):
    saved(tmp_path, FORECAST)
    done = subprocess.run(
        [COMMAND, "run", "pumps.yaml"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=TIME_LIMIT,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (32, 32)),
    )
    assert done.stderr == "error: output/pumps/checked cannot be written (File too large).\n"
    assert (done.returncode, [p.name for p in tmp_path.glob("output/*/*")]) == (2, ["run.lock"])


def test_a_full_standard_output_is_an_error(tmp_path):
    report = {"format_version": 1, "component": "A", "rows_in": {}, "rows_out": {}, "dropped": {}}
    (tmp_path / "report.json").write_text(json.dumps(report))
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [COMMAND, "show", tmp_path], stdout=full, stderr=subprocess.PIPE, timeout=TIME_LIMIT
        )
    assert (done.returncode, done.stderr) == (2, b"error: No space left on device.\n")
