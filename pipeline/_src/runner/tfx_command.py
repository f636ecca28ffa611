"""Runs a pipeline through TFX's command line, while importing TFX only once.

`tfx run create` runs the pipeline's file in a new Python, which would spend as long on imports as
a cached run takes in all. So when `main` gives that command, the file hands the work back to the
process of `main`, which has done the imports, and waits on a named pipe for the outcome.
"""

import gc
import json
import os
import runpy
import shutil
import sys
import sysconfig
import tempfile
from concurrent import futures
from pathlib import Path
from typing import Any

from tfx_sequences.pipeline._src.output_folder import write_whole

_PIPE_VARIABLE = "TFX_SEQUENCES_OUTCOME"
_POLL_SECONDS = 0.02

_PIPELINE_FILE = """\
# `tfx run create` runs this file. `tfx-sequences run` rewrites it.
from {module} import run

run({config!r}, {folder!r}, **{arguments!r})
"""
# The current folder is taken off the path, where it would hide the modules beside the config.
_MAIN = f"""\
import sys
sys.path = list(filter(None, sys.path))
from {__name__} import main
main(*sys.argv[1:])
"""


def prepare(name: str, config: Path, folder: Path, **arguments: Any) -> list[str]:
    """Writes the pipeline's file, and returns the command that calls `main` for it."""
    file, registry = folder / "runner.py", folder / "tfx-cli"
    source = _PIPELINE_FILE.format(
        module=__name__, config=str(config), folder=str(folder), arguments=arguments
    ).encode()
    try:
        json.loads((registry / name / "pipeline_args.json").read_bytes())
        is_registered = file.read_bytes() == source  # It differs if the folder has moved.
    except (OSError, ValueError):
        is_registered = False
    if not is_registered:
        shutil.rmtree(registry, ignore_errors=True)
        write_whole(file, source)
    return [sys.executable, "-c", _MAIN, name, str(file), str(registry)]


def main(name: str, file: str, registry: str) -> None:
    """Gives `tfx pipeline create` if the pipeline is not registered, and then `tfx run create`."""
    gc.disable()  # The imports make millions of lasting objects, which collections would scan.
    from tfx.tools.cli.cli_main import cli_group

    import tfx_sequences.pipeline._src.runner.local_run  # noqa: F401

    gc.freeze()
    gc.set_threshold(50_000)  # Building graphs makes many more objects, and frees few.
    gc.enable()

    def tfx(*arguments: str) -> None:
        cli_group.main([*arguments, "--engine=local"], "tfx", standalone_mode=False)

    os.environ["LOCAL_HOME"] = registry
    # TFX calls `pip`, which is not on the path if the environment has not been activated.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not os.path.exists(os.path.join(registry, name)):
        tfx("pipeline", "create", f"--pipeline-path={file}")
    with futures.ThreadPoolExecutor(1) as background:
        with tempfile.TemporaryDirectory() as folder:
            os.mkfifo(pipe := os.path.join(folder, "outcome"))
            os.environ[_PIPE_VARIABLE] = pipe
            command = background.submit(tfx, "run", "create", f"--pipeline-name={name}")
            descriptor = _open_when_read(pipe, command)
            del os.environ[_PIPE_VARIABLE]
        status = 1
        try:
            runpy.run_path(file)
            status = 0
        finally:  # Closing the pipe would say nothing while a forked process still has it open.
            with open(descriptor, "w") as outcome:
                print(status, file=outcome)
        command.result()


def run(config: str, folder: str, **arguments: Any) -> None:
    """Runs the pipeline for its file, or waits while `main` does."""
    if pipe := os.environ.get(_PIPE_VARIABLE):
        with open(pipe) as outcome:
            sys.exit(int(outcome.readline() or 1))
    from tfx_sequences.pipeline._src.runner import local_run

    local_run.run(config, folder, **arguments)


def _open_when_read(pipe: str, command: futures.Future[None]) -> int:
    """Waits until the command has started the pipeline's file, and opens the pipe for writing."""
    while not futures.wait([command], _POLL_SECONDS).done:
        try:
            return os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:  # There is no reader yet.
            continue
    raise RuntimeError("TFX did not start the pipeline's file.") from command.exception()
