"""`tfx pipeline create` and `tfx run create`, in one process.

On its own, each command imports TFX, and `run create` starts a further Python that does so again.
Those imports are most of what a run with cached steps waits for.
`tests/project/test_borrowed_internals.py` fails if TFX changes how it starts that Python.
"""

import contextlib
import gc
import os
import runpy
from collections.abc import Iterator, Sequence
from unittest import mock

HOME_VARIABLE = "LOCAL_HOME"  # Where TFX's command line notes the pipelines that it knows.


def main(name: str, runner: str) -> None:
    """Runs the pipeline of the file `runner`. It is registered first, unless TFX knows its name."""
    with _without_collecting():
        from tfx.tools.cli.cli_main import cli_group
        from tfx.tools.cli.handler.local_handler import LocalHandler

        import tfx_sequences.pipeline._src.runner.local_run  # noqa: F401

    def tfx(*arguments: str) -> None:
        cli_group.main([*arguments, "--engine=local"], "tfx", standalone_mode=False)

    if not os.path.exists(os.path.join(os.environ[HOME_VARIABLE], name)):
        tfx("pipeline", "create", f"--pipeline-path={runner}")
    with mock.patch.object(LocalHandler, "_subprocess_call", staticmethod(_run_here)):
        tfx("run", "create", f"--pipeline-name={name}")


def _run_here(command: Sequence[str]) -> None:
    _python, script = command
    runpy.run_path(script)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Imports make millions of objects that stay, and which each collection would go through."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
