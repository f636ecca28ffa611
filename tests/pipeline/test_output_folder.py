"""The folder of a run is local, is used by one run at a time, and may have any name."""

import os
from pathlib import Path

import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tfx_sequences.pipeline import create_pipeline, load_example
from tfx_sequences.pipeline._src.cli import main
from tfx_sequences.pipeline._src.output_folder import locked, plain_path


def test_a_second_run_is_refused_before_it_writes_anything(tmp_path, capfd):
    with locked(tmp_path):
        assert main(["run", "--example=rain", f"--output-dir={tmp_path}"]) == 2
    assert f"another run is using {tmp_path}" in capfd.readouterr().err
    assert os.listdir(tmp_path) == ["run.lock"]


def test_a_uri_never_becomes_a_local_folder(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for uri in ("gs://bucket/out", Path("s3://bucket/out")):
        with pytest.raises(tfxs.OptionError, match="output_dir should be a path on this machine"):
            create_pipeline(load_example("rain"), output_dir=uri)
    assert main(["run", "--example=rain", "--output-dir=gs://bucket/out"]) == 2
    assert "not 'gs://bucket/out'" in capfd.readouterr().err
    assert main(["init", ".", "--output=gs://bucket/config.yaml"]) == 2
    assert "--output should be a path on this machine" in capfd.readouterr().err
    assert os.listdir() == []


def test_create_pipeline_reaches_a_folder_like_a_pattern_through_a_link(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    pipeline = create_pipeline(load_example("rain"), output_dir=tmp_path / "data[1]")
    root = Path(pipeline.pipeline_info.pipeline_root)
    assert ("[" in str(root), root.resolve()) == (False, tmp_path / "data[1]" / "artifacts")


@pytest.mark.parametrize("name", ["data[1]", "a*", "caf\udce9"], ids=ascii)
def test_tfx_gets_a_path_without_patterns_or_there_is_a_message(tmp_path, monkeypatch, name):
    assert plain_path(tmp_path) == tmp_path
    folder = tmp_path / name / "output"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder_for_tfx := plain_path(folder)).joinpath("file").touch()
    assert plain_path(folder) == folder_for_tfx
    assert tf.io.gfile.glob(f"{folder_for_tfx}/*") == [f"{folder_for_tfx}/file"]
    assert os.listdir(folder) == ["file"]
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / name))
    with pytest.raises(tfxs.OptionError, match=r"TFX cannot work in .* Pass an --output-dir"):
        plain_path(folder)
