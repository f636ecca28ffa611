"""The program in each pod, which runs one TFX executor on the inputs that the backend describes.

Compiled files name this module and its two arguments. It exports no names.
"""

import argparse
import json
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import Error
from tfx_sequences._src.io.clients import StoreError
from tfx_sequences.kubeflow._src.node_description import NodeDescription

__all__: list[str] = []

_SUCCESS, _CRASH, _USER_ERROR = 0, 1, 2


def _attempt(node: NodeDescription, executor_input: Mapping[str, Any], scratch: Path) -> None:
    status = _CRASH
    try:
        from absl import logging as absl_logging

        from tfx_sequences.kubeflow._src.jobs import PodJob

        logging.basicConfig(level=logging.WARNING)
        logging.getLogger("tfx_sequences").setLevel(logging.INFO)
        absl_logging.set_verbosity(absl_logging.INFO)
        PodJob(node, executor_input, scratch).run()
        status = _SUCCESS
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        status = _CRASH if isinstance(error, StoreError) else _USER_ERROR
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    # TFX's native libraries can crash while the interpreter shuts down, and fail a finished step.
    os._exit(status)


def _run(node: NodeDescription, executor_input: Mapping[str, Any]) -> bool:
    """Forks each attempt, since a stock KFP retries a lost pod but not a crashed one."""
    attempts = node.restarts + 1
    for number in range(1, attempts + 1):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            process = multiprocessing.get_context("fork").Process(
                target=_attempt, args=(node, executor_input, Path(scratch))
            )
            process.start()
            process.join()
        status = process.exitcode or _SUCCESS
        if status in (_SUCCESS, _USER_ERROR, -signal.SIGTERM):
            break
        how = f"was ended by signal {-status}" if status < 0 else "failed"
        print(f"Attempt {number} of {attempts} {how}.", file=sys.stderr, flush=True)
    return status == _SUCCESS


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", type=json.loads, required=True, help="from the compiler")
    parser.add_argument("--input", type=json.loads, required=True, help="the ExecutorInput")
    arguments = parser.parse_args()
    del sys.argv[1:]  # TFX hands them to absl's flag parser.
    sys.exit(0 if _run(NodeDescription(**arguments.task), arguments.input) else 1)


if __name__ == "__main__":
    _main()
