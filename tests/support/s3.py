"""S3 servers on loopback, which both `s3://` and `minio://` then lead to."""

import functools
import os
import shutil
import socket
import subprocess
import time
import urllib.request
import uuid

import psutil
import pytest

from tests.support import ROOT
from tfx_sequences._src.io import clients

BUCKET = "mlpipeline"
SECRETS = {"mlpipeline-minio-artifact": {"accesskey": "access", "secretkey": "secret"}}
_ACCESS_KEY, _SECRET_KEY = "access", "a-secret"
_INSTALLED = ROOT / ".cache" / "minio" / "bin"


def _lead_to(endpoint, monkeypatch):
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": _ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        clients.MINIO_ENDPOINT: endpoint,
        clients.MINIO_ACCESS_KEY: _ACCESS_KEY,
        clients.MINIO_SECRET_KEY: _SECRET_KEY,
    }.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)


@functools.cache
def _moto():
    """The address of moto's server. It ends with the process, since stopping it takes a while."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return "http://{}:{}".format(*server.get_host_and_port())


@pytest.fixture
def s3(monkeypatch):
    """boto3's client for moto's server, which has one empty bucket."""
    import boto3

    _lead_to(_moto(), monkeypatch)
    bucket = boto3.resource("s3").create_bucket(Bucket=BUCKET)
    yield bucket.meta.client
    bucket.objects.delete()


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    """The address of a MinIO server that has one port, and calls nobody."""
    program = shutil.which("minio", path=f"{_INSTALLED}{os.pathsep}{os.environ['PATH']}")
    assert program, "MinIO is missing. `make test-extended` installs it."
    home = tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    variables = {
        "HOME": str(home),
        "MINIO_ROOT_USER": _ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": _SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [program, "server", "--quiet", "--address", address, home / "data"]
    limit = ["timeout", "900"] if shutil.which("timeout") else []  # In case pytest is killed.
    server = subprocess.Popen([*limit, *command], env={**variables, "PATH": os.environ["PATH"]})
    try:
        _wait_for(f"http://{address}/minio/health/cluster", server)
        processes = [psutil.Process(server.pid), *psutil.Process(server.pid).children()]
        bound = {c.laddr.ip for process in processes for c in process.net_connections()}
        assert bound - {"::1"} == {"127.0.0.1"}, f"MinIO listens on {bound}."
        yield f"http://{address}"
    finally:
        server.terminate()
        server.wait(60)


def _wait_for(url, server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.time() + 120
    while True:
        try:
            return direct.open(url, timeout=10).close()
        except OSError:
            assert server.poll() is None, "MinIO has ended."
            assert time.time() < deadline, "MinIO does not respond."
            time.sleep(0.1)


@pytest.fixture
def real_s3(minio, monkeypatch):
    """The URI of an empty bucket on that server."""
    import boto3

    _lead_to(minio, monkeypatch)
    boto3.client("s3").create_bucket(Bucket=(bucket := uuid.uuid4().hex))
    return f"s3://{bucket}"
