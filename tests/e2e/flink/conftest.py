import sys

import pytest


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    from tests.e2e.flink.cluster import Cluster

    cluster = Cluster(tmp_path_factory.mktemp("flink"))
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture(autouse=True)
def no_command_line(monkeypatch):
    """For a cluster, TFX reads the command line as absl's flags, which fails on pytest's `-v`."""
    monkeypatch.setattr(sys, "argv", sys.argv[:1])
