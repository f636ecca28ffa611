"""A stand-in for Google Cloud Storage on loopback, which TensorFlow's own client then talks to.

That client cannot be given another address, but it obeys `https_proxy`. So this is a proxy that
answers every request itself, and passes nothing on. TensorFlow holds Python's lock while it reads a
model's weights, so load those in another process than this server's.
"""

import contextlib
import http.server
import json
import re
import threading
import uuid
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from tests.support.certificates import self_signed

_HOSTS = ["www.googleapis.com", "storage.googleapis.com"]


class _Store(http.server.BaseHTTPRequestHandler):
    """`server.objects` has the content of each `bucket/key`, and `server.sent` counts bytes."""

    protocol_version, timeout = "HTTP/1.1", 60
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with (
            contextlib.suppress(OSError),  # The client may hang up at any time.
            self.server.tls.wrap_socket(self.connection.dup(), server_side=True) as secure,
        ):
            _Store(secure, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        query = dict(parse_qsl(url.query))
        body = self._body()
        if self.headers["Host"] == "storage.googleapis.com":
            return self._read(unquote(url.path[1:]))
        pattern = r"(/upload)?/storage/v1/b/([^/]+)(/o)?/?([^/]*)(?:/rewriteTo/b/(.*)/o/(.*))?"
        is_upload, bucket, of_objects, key, *target = re.fullmatch(pattern, url.path).groups()
        name = f"{bucket}/{query.get('name') or unquote(key)}"
        if is_upload and query["uploadType"] == "resumable" and self.command == "POST":
            return self._reply(headers={"Location": f"https://{_HOSTS[0]}{self.path}"})
        if is_upload:
            objects[name] = body
        elif not of_objects:
            pass
        elif not key:
            return self._list(bucket, query)
        elif name not in objects:
            return self._reply(status=404)
        elif self.command == "DELETE":
            del objects[name]
        elif target[0]:
            objects[f"{target[0]}/{unquote(target[1])}"] = objects[name]
        content = objects.get(name, b"")
        facts = {"size": str(len(content)), "generation": str(id(content)), "done": True}
        return self._reply(json.dumps({**facts, "updated": "2024-01-01T00:00:00Z"}).encode())

    do_POST = do_PUT = do_DELETE = do_GET

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _read(self, name):
        if name not in self.server.objects:
            return self._reply(status=404)
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        part = self.server.objects[name][first : last + 1]
        self.server.sent += len(part)
        return self._reply(part, 206 if part else 416)

    def _list(self, bucket, query):
        prefix, items, folders = query.get("prefix", ""), [], set()
        for name in sorted(self.server.objects):
            if name.startswith(f"{bucket}/{prefix}"):
                head, slash, _ = name.removeprefix(f"{bucket}/{prefix}").partition("/")
                if slash and "delimiter" in query:
                    folders.add(f"{prefix}{head}/")
                else:
                    items.append({"name": name.removeprefix(f"{bucket}/")})
        return self._reply(json.dumps({"items": items, "prefixes": sorted(folders)}).encode())

    def _reply(self, body=b"", status=200, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def gcs(monkeypatch, tmp_path):
    """The server. Its `bucket` is a new URI, since TensorFlow caches what it knows of each."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Store) as server:
        server.tls = self_signed(certificate := tmp_path / "gcs.pem", _HOSTS)
        server.objects, server.sent, server.bucket = {}, 0, f"gs://test-{uuid.uuid4().hex}"
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("CURL_CA_BUNDLE", str(certificate))
        monkeypatch.setenv("GOOGLE_AUTH_TOKEN_FOR_TESTING", "none")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
