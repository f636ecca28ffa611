"""Retries, kills, worker processes and a Dask cluster change no result."""

import os
import pickle
import re
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import apache_beam as beam
import distributed
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.lab import LOCAL, Lab, bag, parse, read_records, serialize, series
from tfx_sequences import beam as blocks
from tfx_sequences._src.engine import memory, progress
from tfx_sequences._src.engine import scratch as scratch_module
from tfx_sequences._src.engine.beam import beam_flags, chain
from tfx_sequences._src.engine.beam.plain import PlainDriver
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.io.clients import StoreError
from tfx_sequences._src.report import drawing
from tfx_sequences._src.tfx.executor import Executor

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
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=2000, group=3000, shard=4000, pieces=2))


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """No test here looks at a report's page, whose charts take long to draw."""
    monkeypatch.setattr(drawing, "svg", lambda chart: "")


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


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """What the components give in this process, in one block and without Beam."""
    return everything(Lab(tmp_path_factory.mktemp("expected")))


def test_a_later_portions_error_keeps_its_attributes(lab):
    content = "i,v\n" + "1,2\n" * 3000 + "1," + "9" * 99 + "\n"
    errors = []
    for size in (memory.SIZES, memory.Sizes()):
        with mock.patch.object(memory, "SIZES", size), pytest.raises(tfxs.DataError) as error:
            lab.tables(content, max_record_bytes=50)
        errors.append((error.value.column, error.value.value, error.value.remedies))
    assert errors[0] == errors[1]
    assert "max_record_bytes" in errors[0][2]


def test_a_bundle_that_runs_twice_duplicates_nothing(lab, monkeypatch, expected):
    run = chain._Link.run

    def twice(link, *arguments):
        run(link, *arguments)  # Its files are written, but the runner never hears of them.
        return run(link, *arguments)

    monkeypatch.setattr(chain._Link, "run", twice)
    assert everything(lab) == expected


@pytest.mark.parametrize("copies", [0, 2])
@pytest.mark.parametrize("ending", [" /1", " 1"], ids=["ranges", "seams"])
def test_a_runner_that_loses_or_repeats_work_is_found_out(lab, monkeypatch, ending, copies):
    run = chain._Link.run

    def careless(link, *arguments):
        for key, value in run(link, *arguments):
            yield from [(key, value)] * (copies if key.endswith(ending) else 1)

    monkeypatch.setattr(chain._Link, "run", careless)
    with pytest.raises(tfxs.DataError, match=r"lost or repeated work|two rows"):
        lab.window(ROWS, **WINDOWS, max_gap=1)


def test_values_on_a_disk_share_one_file_and_pass_the_runner_by(tmp_path):
    scratch = Scratch(str(tmp_path))
    values = [os.urandom(size) for size in (5000, 10, 200_000, 3000)]
    with scratch.keeper() as keep:
        tickets = [keep(value, False) for value in values]
    assert max(len(pickle.dumps(ticket)) for ticket in tickets) < 500
    assert len(list(tmp_path.iterdir())) == 1
    assert list(scratch.redeem(reversed(tickets))) == values[::-1]


def test_on_a_bucket_only_blocks_are_written_and_tickets_carry_the_rest(tmp_path, monkeypatch):
    bucket = mock.Mock(wraps=scratch_module.filesystem, is_local=lambda path: False)
    monkeypatch.setattr(scratch_module, "filesystem", bucket)
    scratch = Scratch(str(tmp_path))
    with scratch.keeper() as keep:
        tickets = [keep(value, value == "block") for value in ("piece", "block", "counters")]
    assert len(list(tmp_path.iterdir())) == 1
    assert list(scratch.redeem(tickets)) == ["piece", "block", "counters"]


def test_a_stores_refusal_is_left_to_the_runners_retries(tmp_path):
    scratch = Scratch(str(tmp_path))
    for error, published in ((StoreError("busy."), "None"), (tfxs.DataError("bad."), "bad.")):
        with pytest.raises(type(error)), scratch.publishing_errors():
            raise error
        assert str(scratch.published_error()) == published


@pytest.mark.extended
def test_plain_beam_gives_the_same_results_and_errors_with_no_data_in_scratch(
    lab, monkeypatch, expected
):
    monkeypatch.setattr(Executor, "driver", lambda self: PlainDriver(self._make_beam_pipeline()))
    monkeypatch.delattr(Scratch, "keeper")
    assert everything(lab) == expected
    with pytest.raises(tfxs.DataError, match=r"^SequenceWindower: the sequence has two rows"):
        lab.window(ROWS, length=1)


def test_steps_have_telling_names_and_counts_show_as_metrics():
    pipeline = beam.Pipeline(options=PipelineOptions(LOCAL))
    rows = pipeline | beam.Create([*ROWS, ROWS[0]]) | blocks.ToBlocks()
    _ = rows | blocks.Window(**WINDOWS, ties="dedupe")
    counters = pipeline.run().metrics().query()["counters"]
    found = {c.key.metric.name: (c.key.step, c.committed) for c in counters}
    last = "Window/6 attach, choose, assemble, release"
    assert found["rows_in_train"] == ("Window/1 admit, sample/ParDo(_Work)", 241)
    assert found["dropped_duplicate_rows"] == ("Window/4 sort/ParDo(_Work)", 1)
    assert found["rows_out_eval"] == (f"{last}/ParDo(_Work)", 60)


@pytest.mark.parametrize(
    ("arguments", "threads"),
    [
        ([], 8),
        (["--direct_num_workers=1"], 1),
        (["--direct_num_workers", "4"], 1),
        (["--direct_running_mode=multi_processing", "--direct_num_workers=4"], 1),
        (["--runner=DaskRunner"], 1),
    ],
)
def test_the_local_runner_uses_every_core_unless_told_otherwise(arguments, threads):
    assert beam_flags.threads(arguments, cores=8) == threads


def test_the_files_are_the_same_with_any_number_of_threads(lab, monkeypatch):
    given, found = lab.artifact(ROWS, shards=5), []
    for threads in (1, 4):
        monkeypatch.setattr(beam_flags, "threads", lambda *_, threads=threads: threads)
        result = lab.oversample(lab.window(given, **WINDOWS), label="label")
        found.append(result.files())
    assert len(found[0]) > 3
    assert found[0] == found[1]


KILLED = """
import os, signal, sys
from tests.support.in_memory import InProcessDriver
from tfx_sequences._src.engine.job import run_job
from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.transforms.window.operation import Windowing

def write(path, data, whole=filesystem.write):
    whole(path, data[: len(data) // 2] if "shard" in path else data)
    if "shard" in path:
        os.kill(os.getpid(), signal.SIGKILL)

filesystem.write = write
windowing = Windowing(WindowOptions.parse({"order_by": "t", "length": 2}))
files = examples_folder.find_splits(sys.argv[1])["train"]
run_job(InProcessDriver(), windowing, files, ["train"], sys.argv[2])
"""


@pytest.mark.extended
def test_after_a_kill_in_mid_write_no_partial_file_counts_as_data(lab, tmp_path):
    given, output = lab.artifact(series([1, 2, 3])), tmp_path / "output"
    command = [sys.executable, "-c", KILLED, given.uri, output]
    assert subprocess.run(command, cwd=ROOT, timeout=300).returncode == -signal.SIGKILL
    assert (len(list(output.glob(".scratch-*/shard-*"))), list(output.glob("Split-*"))) == (1, [])
    assert lab.window(given, length=2, into=str(output)).values("v") == [[1, 2], [2, 3]]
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
def test_a_dask_cluster_gives_the_same_results_also_when_a_worker_is_killed(
    lab, tmp_path, expected
):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        dask = [
            "--runner=apache_beam.runners.dask.dask_runner.DaskRunner",
            f"--dask_client_address={cluster.scheduler_address}",
        ]
        assert everything(lab, beam=dask) == expected
        with pytest.raises(tfxs.DataError, match=r"^SequenceWindower: there is no feature 'x'"):
            lab.window(ROWS, **WINDOWS, features=["x"], beam=dask)

        rows = [{**row, "marker": str(tmp_path / "killed")} for row in ROWS]
        given = lab.artifact(rows, shards=6)
        result = lab.filter_map(given, kills_a_worker_once, per_example=True, beam=dask)
    assert (tmp_path / "killed").exists()
    assert bag(result.rows()) == bag(parse(serialize(row)) for row in rows)


def test_the_public_transforms_give_what_the_components_give(tmp_path, expected):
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
    for split, windows in expected.items():
        files = read_records(tmp_path / "out" / f"Split-{split}")
        assert bag(parse(record) for records in files for record in records) == windows


def test_the_public_transforms_read_artifacts_and_check_their_results(lab):
    uri = lab.artifact(series([1, 2])).uri
    pipeline = beam.Pipeline(options=PipelineOptions(LOCAL))
    _ = pipeline | blocks.ReadExamples(uri) | blocks.Window(order_by="t", length=3)
    with pytest.raises(Exception, match="needs 3 rows, the longest run has 2"):
        pipeline.run().wait_until_finish()

    pipeline = beam.Pipeline(runner="apache_beam.runners.dask.dask_runner.DaskRunner")
    with pytest.raises(tfxs.OptionError, match="DaskRunner runs only the last branch"):
        _ = pipeline | blocks.ReadExamples(uri) | blocks.Window(order_by="t", length=3)


LOOKUP = sqlite3.connect(":memory:")  # Only the thread that opens it may use it.


def looks_up(batch):
    return batch, LOOKUP.execute("select 1").fetchone() == (1,)


def test_a_users_function_is_called_in_the_thread_that_imported_it(lab, monkeypatch):
    monkeypatch.setattr(beam_flags, "threads", lambda *_: 4)
    assert len(lab.filter_map(lab.artifact(ROWS, shards=6), looks_up).rows()) == 240


def slow(batch):
    time.sleep(0.05)
    return batch, True


def test_a_long_step_logs_its_progress_and_the_time_left(lab, monkeypatch, caplog):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_REPORTS", 0.01)
    with caplog.at_level("INFO", "tfx_sequences"):
        lab.filter_map(lab.artifact(ROWS, shards=6), slow)
    step = "FilterMapper, step 2 of 2 (unpack, map, release, write shard)"
    assert re.search(rf"{re.escape(step)}: \d+%, about \d\d:\d\d left\.", caplog.text)
