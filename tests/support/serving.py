"""The HTTP server in a thread of this process, and a plain client for it."""

import asyncio
import contextlib
import http.client
import json
import threading
from typing import NamedTuple

from aiohttp import web

from tfx_sequences._src.serving.http_server import Server
from tfx_sequences._src.serving.newest_model import NewestModel

TIME_LIMIT = 120
PREDICT = "/v1/models/m:predict"


class Answer(NamedTuple):
    status: int
    content: dict
    version: str | None


def ask(port, body=None, path=PREDICT, headers=None):
    """Posts a dict as JSON, or bytes, or an iterator of them in chunks. Without one, it gets."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIME_LIMIT)) as server:
        sent = json.dumps(body).encode() if isinstance(body, dict) else body
        server.request("GET" if body is None else "POST", path, sent, headers or {})
        response = server.getresponse()
        assert response.headers["Content-Type"] == "application/json"  # As KServe's client needs.
        content = json.loads(response.read(), parse_constant=_refuse)
        return Answer(response.status, content, response.headers["Model-Version"])


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def instances(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


@contextlib.contextmanager
def serving(folder, most_bytes=1 << 20):
    """Yields the port of a server for the model `m`."""
    server = Server(NewestModel(str(folder)), "m", most_bytes, lambda text: None)
    loop, runner = asyncio.new_event_loop(), web.AppRunner(server.application())
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield runner.addresses[0][1]
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(TIME_LIMIT)
        loop.call_soon_threadsafe(loop.stop)
        thread.join(TIME_LIMIT)
        loop.close()
