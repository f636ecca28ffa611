"""A run that is stopped leaves no process, Beam job or scratch file behind."""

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
from tfx import v1 as tfx
from tfx.dsl.compiler import compiler
from tfx.dsl.component.experimental.annotations import BeamComponentParameter
from tfx.orchestration.portable import runtime_parameter_utils

from tests.support import ROOT
from tests.support.forking import Forked
from tests.support.lab import Lab, series
from tests.support.machines import COMMAND
from tfx_sequences._src.errors import Error
from tfx_sequences._src.interrupts import Terminated, interruptible
from tfx_sequences.pipeline._src.output_folder import locked
from tfx_sequences.pipeline._src.runner.local_run import launch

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


def stall(row):
    """Says that the job is running, and then waits to be cancelled."""
    Path("running").touch()
    time.sleep(300)
    return row


@tfx.dsl.components.component(use_beam=True)
def stalling_component(beam_pipeline: BeamComponentParameter[beam.Pipeline] = None):
    with beam_pipeline as pipeline:
        _ = pipeline | beam.Create([1]) | beam.Map(stall)


@pytest.mark.extended
@pytest.mark.parametrize("ours", [True, False], ids=["our component", "a stock component"])
def test_sigterm_cancels_the_job_on_its_server(tmp_path, ours):
    """It has a process of its own, since a cancelled job leaves some of Beam's threads running."""
    code = f"import os, {__name__} as tests; tests.cancel_a_job(ours={ours}); os._exit(0)"
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    process = Forked([sys.executable, "-c", code], tmp_path, environment, tmp_path / "log")
    assert process.wait() == 0, (tmp_path / "log").read_text()


def cancel_a_job(ours):
    tmp_path = Path.cwd()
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
        connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{tmp_path}/db")
        nodes = [stalling_component().with_beam_pipeline_args(flags)]
        pipeline = compiler.Compiler().compile(
            tfx.dsl.Pipeline("p", str(tmp_path), connection, nodes)
        )
        runtime_parameter_utils.substitute_runtime_parameter(pipeline, {"pipeline-run-id": "1"})
        launch(pipeline, pipeline.nodes[0].pipeline_node)

    threading.Thread(target=terminate, daemon=True).start()
    with pytest.raises(Terminated):
        run()
    (job,) = server.GetJobs(beam_job_api_pb2.GetJobsRequest()).job_info
    assert job.state == beam_job_api_pb2.JobState.CANCELLED
    assert list(tmp_path.glob("examples-*/*")) == []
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


def test_a_second_sigterm_does_not_cut_the_cleanup_short():
    with interruptible():
        with pytest.raises(Terminated):
            signal.raise_signal(signal.SIGTERM)
        try:
            signal.raise_signal(signal.SIGTERM)
        except Terminated:
            pytest.fail("The second signal has interrupted the cleanup.")
