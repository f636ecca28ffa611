"""The variables that say where S3 is, whom to trust, and how to log in."""

import contextlib
import http.server
import json
import os
import threading

import pytest

from tests.support.certificates import self_signed
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.clients import StoreError

CREDENTIALS = {"AccessKeyId": "of-the-pod", "SecretAccessKey": "s", "Token": "t"}


class Handler(http.server.BaseHTTPRequestHandler):
    """Takes any object, and gives credentials as the agent of EKS Pod Identity does."""

    protocol_version, timeout = "HTTP/1.1", 60

    def do_PUT(self, answer=b""):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.logins.append(self.headers["Authorization"])
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(answer)

    def do_GET(self):
        self.do_PUT(json.dumps({**CREDENTIALS, "Expiration": "2999-01-01T00:00:00Z"}).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.logins, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def write(monkeypatch, tmp_path):
    """Writes an object with only these variables. Each call names an endpoint on loopback."""

    def write(**variables):
        with monkeypatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(("AWS_", "S3_"))]:
                patch.delenv(name)
            quiet = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": 1, "HOME": tmp_path}
            for name, value in {**quiet, **variables}.items():
                patch.setenv(name, str(value))
            filesystem.write("s3://bucket/key", "text")

    return write


def test_tensorflows_variables_name_a_server_unless_boto3s_own_do(write):
    with serving() as server, serving() as other:
        write(S3_ENDPOINT=server.address, S3_USE_HTTPS=0)
        write(S3_ENDPOINT=f"http://{server.address}/")
        write(S3_ENDPOINT=f"http://{other.address}", AWS_ENDPOINT_URL=f"http://{server.address}")
    assert (server.logins, other.logins) == ([None] * 3, [])  # Without keys, nothing is signed.


@pytest.mark.parametrize("variable", ["AWS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_stores_own_ca_is_trusted_only_if_it_is_given(write, tmp_path, variable):
    with serving(self_signed(certificate := tmp_path / "ca.pem")) as server:
        write(S3_ENDPOINT=server.address, **{variable: certificate})
        with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):
            write(S3_ENDPOINT=f"https://{server.address}")
    assert len(server.logins) == 1


def test_a_pod_logs_in_with_its_eks_identity(write, tmp_path):
    (token := tmp_path / "token").write_text("projected")
    with serving() as server:
        write(
            AWS_ENDPOINT_URL=f"http://{server.address}",
            AWS_CONTAINER_CREDENTIALS_FULL_URI=f"http://{server.address}/v1/credentials",
            AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=token,
        )
    assert (server.logins[0], "Credential=of-the-pod/" in server.logins[1]) == ("projected", True)
