"""Retries, kills, worker processes and a Dask cluster change no result."""

import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import distributed
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

import tfx_sequences as tfxs
from tests.support import LOCAL, bag, parse, read_records, serialize, series
from tfx_sequences import beam as blocks
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.beam import chain
from tfx_sequences._src.engine.scratch import Scratch

ROWS = [
    {"id": i % 3, "t": i // 3, "v": float(i * i % 17), "y": int(i % 11 == 0)} for i in range(240)
]
WINDOWS = {
    "sequence_key": "id",
    "order_by": "t",
    "length": 4,
    "label": "y",
    "split_at": {"eval": 60},
}


@pytest.fixture
def lab(beam_lab):
    return beam_lab


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=2000, group=3000, shard=4000))


def not_flat(batch):
    return batch, batch["v_scale"] > 3


def everything(lab, **how):
    """All five components in a row; what comes out of the last."""
    files = {
        f"{n}.csv": "id,t,v,y\n" + "".join("{id},{t},{v},{y}\n".format(**row) for row in ROWS[n::3])
        for n in range(3)
    }
    windows = lab.window(lab.tables(files, **how), **WINDOWS, **how)
    kept = lab.filter_map(lab.normalize(windows, scope="batch", **how), not_flat, **how)
    result = lab.oversample(kept, label="label", **how)
    return {split: bag(result.rows(split)) for split in result.splits}


def test_a_bundle_that_runs_twice_duplicates_nothing(lab, monkeypatch):
    expected, run = everything(lab), chain._Link.run

    def twice(link, group):
        group = group[0], list(group[1])
        list(run(link, group))  # Its files are written, but the runner never hears of them.
        return run(link, group)

    monkeypatch.setattr(chain._Link, "run", twice)
    assert everything(lab) == expected


@pytest.mark.parametrize("copies", [0, 2])
def test_a_runner_that_loses_or_repeats_work_is_found_out(lab, monkeypatch, copies):
    run = chain._Link.run

    def careless(link, group):
        for key, value in run(link, group):
            yield from [(key, value)] * (copies if key == "1" else 1)

    monkeypatch.setattr(chain._Link, "run", careless)
    with pytest.raises(tfxs.DataError, match=r"lost or repeated work|two rows"):
        lab.window(ROWS, **WINDOWS)


def test_large_shuffled_values_share_one_file_and_pass_the_runner_by(tmp_path):
    scratch = Scratch(str(tmp_path))
    values = [random.Random(size).randbytes(size) for size in (5000, 10, 20_000, 3000)]
    with scratch.sender() as send:
        messages = [send(value) for value in values]
    assert max(map(len, messages)) < 500
    assert len(list(tmp_path.iterdir())) == 1
    assert [scratch.receive(message) for message in reversed(messages)] == values[::-1]


KILLED = """
import os, signal, sys
from tests.support import Lab, series
from tfx_sequences._src.records import filesystem

def write(path, data, whole=filesystem.write):
    whole(path, data[: len(data) // 2] if "shard" in path else data)
    if "shard" in path:
        os.kill(os.getpid(), signal.SIGKILL)

filesystem.write = write
Lab(sys.argv[1]).window(series([1, 2, 3]), length=2, into=sys.argv[2])
"""


@pytest.mark.extended
def test_after_a_kill_in_mid_write_no_partial_file_counts_as_data(lab, tmp_path):
    output = tmp_path / "output"
    command = [sys.executable, "-c", KILLED, tmp_path / "killed", output]
    assert (
        subprocess.run(command, cwd=Path(__file__).parent.parent, timeout=300).returncode
        == -signal.SIGKILL
    )
    assert (len(list(output.glob(".scratch-*/shard-*"))), list(output.glob("Split-*"))) == (1, [])
    assert lab.window(series([1, 2, 3]), length=2, into=str(output)).values("v") == [[1, 2], [2, 3]]
    assert {path.name for path in output.iterdir()} == {"Split-train", "recipe.json"}


@pytest.mark.extended
def test_two_worker_processes_give_the_same_windows_and_the_same_errors(lab):
    two = [*LOCAL, "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    given = lab.artifact(ROWS, shards=4)
    assert bag(lab.window(given, **WINDOWS, beam=two).rows()) == bag(
        lab.window(given, **WINDOWS).rows()
    )
    with pytest.raises(
        tfxs.DataError, match=r"^SequenceWindower: the sequence has two rows at t=\d+\."
    ):
        lab.window(given, length=1, beam=two)


def kills_a_worker_once(example):
    marker = Path(example["marker"][0].decode())
    if example["t"] == [40] and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return example


@pytest.mark.extended
def test_a_dask_cluster_gives_the_same_results_also_when_a_worker_is_killed(lab, tmp_path):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        dask = [
            "--runner=apache_beam.runners.dask.dask_runner.DaskRunner",
            f"--dask_client_address={cluster.scheduler_address}",
        ]
        assert everything(lab, beam=dask) == everything(lab)
        with pytest.raises(tfxs.DataError, match=r"^SequenceWindower: there is no feature 'x'"):
            lab.window(ROWS, **WINDOWS, features=["x"], beam=dask)

        rows = [{**row, "marker": str(tmp_path / "killed")} for row in ROWS]
        given = lab.artifact(rows, shards=6)
        result = lab.filter_map(given, kills_a_worker_once, per_example=True, beam=dask)
    assert (tmp_path / "killed").exists()
    assert bag(result.rows()) == bag(parse(serialize(row)) for row in rows)


def test_the_public_transforms_give_what_the_components_give(lab, tmp_path):
    with beam.Pipeline(options=PipelineOptions(LOCAL)) as pipeline:
        windows, report = (
            pipeline
            | beam.Create(ROWS)
            | blocks.ToBlocks()
            | blocks.Window(**WINDOWS).with_report()
        )
        _ = report | beam.Map(lambda r: (tmp_path / "rows").write_text(repr(r["rows_out"])))
        _ = (
            windows
            | blocks.Normalize(features=["v"], scope="batch")
            | blocks.FilterMap(not_flat)
            | blocks.Oversample(label="label")
            | blocks.WriteExamples(tmp_path / "out")
        )
    assert (tmp_path / "rows").read_text() == "{'train': 171, 'eval': 60}"
    for split, expected in everything(lab).items():
        files = read_records(tmp_path / "out" / f"Split-{split}")
        assert bag(parse(record) for records in files for record in records) == expected


def test_the_public_transforms_read_artifacts_and_check_their_results(lab):
    uri = lab.artifact(series([1, 2])).uri
    pipeline = beam.Pipeline(options=PipelineOptions(LOCAL))
    _ = pipeline | blocks.ReadExamples(uri) | blocks.Window(order_by="t", length=3)
    with pytest.raises(Exception, match="needs 3 rows, the longest run has 2"):
        pipeline.run().wait_until_finish()

    pipeline = beam.Pipeline(runner="apache_beam.runners.dask.dask_runner.DaskRunner")
    with pytest.raises(tfxs.OptionError, match="DaskRunner runs only the last branch"):
        _ = pipeline | blocks.ReadExamples(uri) | blocks.Window(order_by="t", length=3)


def test_a_long_step_logs_its_progress(lab, monkeypatch, caplog):
    monkeypatch.setattr(chain, "_PROGRESS_SECONDS", 0)
    with caplog.at_level("INFO", "tfx_sequences"):
        lab.window(ROWS, **WINDOWS)
    assert "SequenceWindower, step 1 of 7: this worker has finished 2 blocks." in caplog.messages
