"""The hand-over between `tfx run create` and the process that runs the pipeline."""

import json
import os
import sys

import pytest

from tests.support.forking import Forked

# The process that TFX starts waits in `run`, and the one that does the work fails.
PIPELINE_FILE = """
import multiprocessing, os, sys
from tfx_sequences.pipeline._src.runner import tfx_command

if tfx_command._PIPE_VARIABLE in os.environ:
    tfx_command.run("", "", enable_cache=True)
sys.open_pool = multiprocessing.get_context("fork").Pool(1)
raise RuntimeError("The step has failed.")
"""
MAIN = """
import signal
from tfx_sequences.pipeline._src.runner import tfx_command

signal.alarm(60)
tfx_command.main("p", "runner.py", "registry")
"""


@pytest.mark.extended
def test_a_failure_ends_the_command_while_a_forked_process_is_alive(tmp_path):
    (tmp_path / "runner.py").write_text(PIPELINE_FILE)
    (tmp_path / "registry/p").mkdir(parents=True)
    registered = {"pipeline_name": "p", "pipeline_dsl_path": "runner.py"}
    (tmp_path / "registry/p/pipeline_args.json").write_text(json.dumps(registered))
    log = tmp_path / "log"
    status = Forked([sys.executable, "-c", MAIN], tmp_path, dict(os.environ), log).wait()
    assert (status, "The step has failed." in log.read_text()) == (1, True), log.read_text()
