"""Functions that run on the workers."""

import os
import time

from tests.e2e.flink.worker_pool import HOST_VARIABLE


def not_flat(batch):
    return batch, batch["v_scale"] > 3


def noted(file, element):
    """Adds this worker's host to the file."""
    with open(file, "a") as notes:
        print(os.environ[HOST_VARIABLE], file=notes)
    yield element


def stalls_once(file, host, element):
    """The first time on that host, makes the file and waits to be killed."""
    if os.environ[HOST_VARIABLE] == host and not file.exists():
        file.touch()
        time.sleep(600)
    yield element
