"""Runs a Python command in a fork of a server that has imported TFX, which saves 15 s each time.

The server only imports. It never starts TensorFlow's runtime, which would not survive a fork.
"""

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import runpy
import sys
import tempfile

TIME_LIMIT = 600

_CONTEXT = multiprocessing.get_context("forkserver")
_PRELOADED = [
    "tfx.v1",
    "tfx.tools.cli.cli_main",
    "tfx.tools.cli.handler.local_handler",
    "tfx_sequences.pipeline._src.runner.local_run",
    "tfx_sequences.kubeflow._src.jobs",
    "tfx_sequences.pipeline._src.training.trainer",
    "matplotlib.figure",
]


class Forked:
    """Stands in for the `subprocess.Popen` of `python -c`, `python -m` or `python FILE`."""

    def __init__(self, command, cwd, environment, log):
        _CONTEXT.set_forkserver_preload(_PRELOADED)
        arguments = [str(word) for word in command[1:]]
        self._process = _CONTEXT.Process(target=_run, args=(arguments, cwd, environment, log))
        self._process.start()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self):
        self._process.join(TIME_LIMIT)
        self._process.kill()
        self._process.join()
        return self.returncode


@contextlib.contextmanager
def forked_group(command, environment, log, lock):
    """Stands in for `process_group.guarded`, through which the `run` command starts TFX."""
    process = Forked(command, os.getcwd(), environment, log.name)
    try:
        yield process
    finally:
        process.wait()


def _run(arguments, cwd, environment, log):
    import tests.support.quick_beam  # noqa: F401

    gc.freeze()
    gc.set_threshold(50_000)  # These processes are short, and make many lasting objects.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    installed = [p for p in sys.path if p.startswith((sys.prefix, sys.base_prefix, "__editable__"))]
    sys.path[:] = [*filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)), *installed]
    with open(log, "w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
            stream.reconfigure(write_through=bool(environment.get("PYTHONUNBUFFERED")))
    if environment.get("PYTHONFAULTHANDLER"):
        faulthandler.enable()
    match arguments:
        case ["-c", code, *rest]:
            sys.argv = ["-c", *rest]
            exec(code, {})
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__")
        case [file]:
            sys.argv = [file]
            runpy.run_path(file, run_name="__main__")
