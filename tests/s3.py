"""An S3 server on loopback, which both `s3://` and `minio://` then lead to."""

import pytest

from tfx_sequences._src.records import object_store

BUCKET = "mlpipeline"


@pytest.fixture
def s3(monkeypatch):
    """boto3's client for a server that has one empty bucket."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "access",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        object_store.MINIO_ENDPOINT: endpoint,
        object_store.MINIO_ACCESS_KEY: "access",
        object_store.MINIO_SECRET_KEY: "secret",
    }.items():
        monkeypatch.setenv(name, value)
    bucket = boto3.resource("s3").create_bucket(Bucket=BUCKET)
    yield bucket.meta.client
    bucket.objects.delete()  # All of moto's servers in a process share their state.
    server.stop()
