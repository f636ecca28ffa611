"""One run at a time in a folder, and nothing left behind when it is stopped."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import apache_beam as beam
import psutil
import pytest
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability import local_job_service

import tfx_sequences as tfxs
from tests.support.lab import Lab, series
from tests.support.machines import COMMAND
from tfx_sequences._src.engine.beam.cancelling import cancelling_on_interrupt
from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import Terminated
from tfx_sequences.pipeline import create_pipeline, load_example
from tfx_sequences.pipeline._src.cli import main
from tfx_sequences.pipeline._src.output_folder import locked

# What `run` does, with a shell in place of TFX. Of its two children, one ignores SIGTERM.
SMALL_RUN = """
import os, pathlib, signal, sys
from tfx_sequences._src.interrupts import exit_status, interruptible
from tfx_sequences.pipeline._src.runner.process_group import guarded
from tfx_sequences.pipeline._src.output_folder import locked

work = '''
(trap "touch asked; exit" TERM; touch a; sleep 120 & wait) &
(trap "" TERM; touch b; exec sleep 120) &
wait
'''
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with interruptible(), locked(pathlib.Path()) as lock:
        with guarded(["sh", "-c", work], os.environ, sys.stdout, lock, float(sys.argv[1])) as child:
            pathlib.Path("c").touch()
            child.wait()
except KeyboardInterrupt as interrupt:
    sys.exit(exit_status(interrupt))
"""


def until(condition, seconds=100):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


def is_free(folder):
    try:
        with locked(folder):
            return True
    except Error:
        return False


@contextlib.contextmanager
def started(command, folder, is_ready, seconds=100):
    """A process, and all that it has started by the time it is ready."""
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            until(lambda: is_ready() or process.poll() is not None, seconds)
            yield process, psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()


def small_run(folder, grace):
    command = [sys.executable, "-c", SMALL_RUN, str(grace)]
    return started(command, folder, lambda: all((folder / name).exists() for name in "abc"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_asks_all_processes_to_end_and_then_kills_them(tmp_path, number):
    with small_run(tmp_path, grace=1) as (run, family):
        assert not is_free(tmp_path)
        run.send_signal(number)
        assert run.wait(60) == 128 + number
        assert (alive(family), (tmp_path / "asked").exists(), is_free(tmp_path)) == ([], True, True)


def test_a_killed_run_holds_its_lock_just_as_long_as_its_processes_last(tmp_path):
    with small_run(tmp_path, grace=100) as (run, family):
        run.kill()
        until((tmp_path / "asked").exists)
        until(lambda: len(alive(family)) == 2)  # The guard, and the child that ignores SIGTERM.
        assert not is_free(tmp_path)
        next(process for process in alive(family) if process.name() == "sleep").kill()
        until(lambda: is_free(tmp_path))


def test_ctrl_z_pauses_all_and_a_second_ctrl_c_does_not_wait(tmp_path):
    with small_run(tmp_path, grace=100) as (run, family):
        shell = next(process for process in family if process.name() == "sh")
        run.send_signal(signal.SIGTSTP)
        until(lambda: shell.status() == psutil.Process(run.pid).status() == psutil.STATUS_STOPPED)
        run.send_signal(signal.SIGCONT)
        until(lambda: shell.status() != psutil.STATUS_STOPPED)
        run.send_signal(signal.SIGINT)
        until((tmp_path / "asked").exists)
        run.send_signal(signal.SIGINT)
        assert (run.wait(60), alive(family)) == (130, [])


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


def stall(row):
    """Says that the job runs, and waits until the test lets it go."""
    folder = Path(os.environ["STALL_FOLDER"])
    (folder / "running").touch()
    until((folder / "release").exists, 300)
    return row


@pytest.mark.parametrize("ours", [True, False], ids=["our component", "any other job"])
def test_sigterm_cancels_the_job_on_its_server(tmp_path, monkeypatch, ours):
    monkeypatch.setenv("STALL_FOLDER", str(tmp_path))
    server = local_job_service.LocalJobServicer(str(tmp_path / "staging"))
    flags = ["--runner=PortableRunner", f"--job_endpoint=localhost:{server.start_grpc_server(0)}"]
    flags += ["--environment_type=beam:env:embedded_python:v1", "--sdk_container_image=unused"]
    flags += ["--sdk_location=container"]
    main_thread = threading.main_thread().ident

    def is_waiting():
        return "wait_until_finish_read" in [thread.name for thread in threading.enumerate()]

    def terminate():
        until(lambda: (tmp_path / "running").exists() and is_waiting())
        if signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            signal.pthread_kill(main_thread, signal.SIGTERM)

    def run():
        if ours:
            Lab(tmp_path, flags).filter_map(series([1]), stall, per_example=True)
        with cancelling_on_interrupt(), beam.Pipeline(argv=flags) as pipeline:
            _ = pipeline | beam.Create([1]) | beam.Map(stall)

    threading.Thread(target=terminate, daemon=True).start()
    try:
        with pytest.raises(Terminated):
            run()
        (job,) = server.GetJobs(beam_job_api_pb2.GetJobsRequest()).job_info
        assert job.state == beam_job_api_pb2.JobState.CANCELLED
        assert list(tmp_path.glob("examples-*/*")) == []
    finally:
        (tmp_path / "release").touch()
        until(lambda: not is_waiting())
        server.stop()
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


STALLING_FILTER = """
import pathlib, time

def keep(row):
    pathlib.Path(__file__).with_name("running").touch()
    time.sleep(600)
"""
CONFIG = """
name: stalled
data: {input_base: rows.csv}
windows: {order_by: t, length: 2, targets: [v], horizon: 1, split_at: {eval: 10}}
filter: {fn: stalling.keep, per_example: true}
task: {type: forecast, target: v}
"""


@pytest.mark.extended
def test_sigterm_ends_a_real_run_and_clears_its_scratch_files(tmp_path):
    (tmp_path / "rows.csv").write_text("t,v\n" + "".join(f"{t},{t}.5\n" for t in range(20)))
    (tmp_path / "stalling.py").write_text(STALLING_FILTER)
    (tmp_path / "config.yaml").write_text(CONFIG)
    command = [COMMAND, "run", "config.yaml", "--output-dir=out"]
    with started(command, tmp_path, (tmp_path / "running").exists, 600) as (run, family):
        assert any("runner.py" in " ".join(process.cmdline()) for process in alive(family))
        run.terminate()
        assert (run.wait(100), alive(family)) == (143, [])
    assert list(tmp_path.glob("out/artifacts/FilterMapper/examples/*/*")) == []
