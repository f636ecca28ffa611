"""Serves a model over HTTP, in KServe's V1 protocol. It needs the extra `serve`."""

import asyncio
import json
import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from aiohttp import web

from tfx_sequences._src.errors import Error, OptionError, prefixed, quoted, unknown
from tfx_sequences._src.interrupts import stopped_by
from tfx_sequences._src.options.predict import PredictOptions
from tfx_sequences._src.serving.newest_model import NewestModel, release_memory
from tfx_sequences._src.serving.predictions import plain_values
from tfx_sequences._src.serving.served_model import ServedModel

MOST_VALUES = 2_000_000  # Of the model's, in one response.
VERSION_HEADER = "Model-Version"

_POLL_SECONDS = 2
# For requests and then for their responses. Kubernetes kills a pod 30 seconds after SIGTERM.
_FINISHING_SECONDS, _LAST_SECONDS = 20, 3
_KEYS = ("instances", "parameters")

_Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_logger = logging.getLogger("tfx_sequences")


class _Parameters(PredictOptions):
    others: Any = None


class _TooLarge(Error):
    """A request, or its response, is past a limit."""


class Server:
    """Answers requests for the model `name`, and takes up each version that is pushed.

    Args:
        say: Is told when the server listens, and which version it serves.
    """

    def __init__(
        self, models: NewestModel, name: str, most_bytes: int, say: Callable[[str], None]
    ) -> None:
        self._models, self._name, self._most_bytes, self._say = models, name, most_bytes, say
        # A prediction mostly holds Python's lock, and a user's filter may not be safe for threads.
        self._worker = ThreadPoolExecutor(1, "predict")
        self._stopping, self._unanswered = asyncio.Event(), 0

    def application(self) -> web.Application:
        middlewares = [self._counted, _errors]
        application = web.Application(client_max_size=self._most_bytes, middlewares=middlewares)
        application.router.add_get("/", self._alive)
        application.router.add_get("/v1/models", self._list)
        application.router.add_get("/v1/models/{name:[^/:]+}", self._ready)
        application.router.add_post("/v1/models/{name}:predict", self._predict)
        application.cleanup_ctx.append(self._watching)
        return application

    async def run(self, host: str, port: int) -> None:
        """Serves until SIGTERM or Ctrl-C, and then finishes the requests that have begun."""
        loop = asyncio.get_running_loop()
        with stopped_by(lambda: loop.call_soon_threadsafe(self._stopping.set)):
            await self._serve(host, port)

    async def _serve(self, host: str, port: int) -> None:
        runner = web.AppRunner(self.application(), shutdown_timeout=_LAST_SECONDS)
        await runner.setup()
        try:
            await (site := web.TCPSite(runner, host, port)).start()
            address = f"{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
            self._say(f"Serving {self._models.current.folder}")
            self._say(f"Listening at http://{address}/v1/models/{self._name}:predict")
            await self._stopping.wait()
            await site.stop()
            # aiohttp's own shutdown would drop a request whose body is still on its way.
            deadline = time.monotonic() + _FINISHING_SECONDS
            while self._unanswered and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
        finally:
            await runner.cleanup()

    @web.middleware
    async def _counted(self, request: web.Request, handler: _Handler) -> web.StreamResponse:
        self._unanswered += 1
        try:
            response = await handler(request)
        finally:
            self._unanswered -= 1
        if self._stopping.is_set():  # The client then sends its next request elsewhere.
            response.force_close()
        return response

    async def _watching(self, application: web.Application) -> AsyncIterator[None]:
        async def watch() -> None:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                await asyncio.to_thread(self._refresh)

        task = asyncio.create_task(watch())
        yield
        task.cancel()
        self._worker.shutdown(cancel_futures=True)

    def _refresh(self) -> None:
        try:
            if self._models.refresh():
                self._say(f"Serving {self._models.current.folder}")
                self._worker.submit(release_memory)  # By then no request holds the old model.
        except (Error, OSError) as error:
            _logger.warning("New versions cannot be looked for: %s", error)

    async def _alive(self, request: web.Request) -> web.Response:
        return _response({"status": "alive"})

    async def _list(self, request: web.Request) -> web.Response:
        return _response({"models": [self._name]})

    async def _ready(self, request: web.Request) -> web.Response:
        self._check_name(request)
        return _response({"name": self._name, "ready": True}, version=self._models.current.name)

    async def _predict(self, request: web.Request) -> web.Response:
        self._check_name(request)
        try:
            if (request.content_length or 0) > self._most_bytes:
                raise web.HTTPRequestEntityTooLarge(self._most_bytes, 0)
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise _TooLarge(
                f"the body is larger than {self._most_bytes:,} bytes. Send fewer sequences at a "
                "time, or raise serve's --max-request-mb."
            ) from None
        except web.RequestPayloadError as error:
            raise OptionError(
                f"the body cannot be read ({' '.join(str(error).split())})."
            ) from None
        return await asyncio.wrap_future(self._worker.submit(self._respond, body))

    def _respond(self, body: bytes) -> web.Response:
        version = self._models.current
        return _response({"predictions": _predictions(version.model, body)}, version=version.name)

    def _check_name(self, request: web.Request) -> None:
        if (name := request.match_info["name"]) != self._name:
            raise web.HTTPNotFound(text=unknown("model", name[:200], [self._name]))


@web.middleware
async def _errors(request: web.Request, handler: _Handler) -> web.StreamResponse:
    """Gives every error as `{"error": ...}`, which KServe's clients expect."""
    try:
        return await handler(request)
    except Error as error:
        return _response({"error": str(error)}, 413 if isinstance(error, _TooLarge) else 400)
    except web.HTTPClientError as error:
        known = "There is POST /v1/models/NAME:predict, and GET /v1/models/NAME."
        is_routed = request.match_info.http_exception is None
        response = _response({"error": error.text if is_routed else known}, error.status)
        response.headers.update({k: v for k, v in error.headers.items() if k == "Allow"})
        return response
    except ConnectionError:  # The client has gone.
        raise
    except Exception:
        _logger.exception("A request has failed.")
        return _response({"error": "the server has failed. Its log says why."}, 500)


def _response(content: Any, status: int = 200, version: str | None = None) -> web.Response:
    body = json.dumps(content, allow_nan=False).encode()
    headers = {VERSION_HEADER: ascii(version)[1:-1]} if version else {}
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def _predictions(model: ServedModel, body: bytes) -> list[dict[str, Any]]:
    rows, others, options = _arguments(body)
    lines = model.predict(rows, others, options)
    if (values := sum(output.size for output in lines.outputs.values())) > MOST_VALUES:
        raise _TooLarge(
            f"the predictions have {values:,} values, and a response holds at most "
            f"{MOST_VALUES:,}. Send fewer rows, or use BulkPredictor."
        )
    columns = lines.columns(options.long)
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*map(_json_values, columns.values()), strict=True)
    ]


def _arguments(body: bytes) -> tuple[list[Any], list[Any], PredictOptions]:
    """Returns the rows, the other tables and the options. Each table is a list, never a path."""
    try:
        given = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise OptionError(f"the body is not JSON ({error}).") from None
    if not isinstance(given, dict) or "instances" not in given:
        raise OptionError('the body should be {"instances": [...]}, with an object for each row.')
    for key in given.keys() - {*_KEYS, "id"}:
        raise OptionError(unknown("key", key[:200], _KEYS))
    with prefixed("parameters"):
        if not isinstance(parameters := given.get("parameters") or {}, dict):
            raise OptionError('should be an object, such as {"long": true}.')
        options = _Parameters.parse(parameters)
        others = _as_list("others", options.others or [], "tables")
        for rows in (rows for rows in others if rows is not None):
            _as_list("each of others", rows, "rows")
    return _as_list("instances", given["instances"], "rows"), others, options


def _as_list(name: str, value: Any, of: str) -> list[Any]:
    if not isinstance(value, list):
        raise OptionError(f"{name} should be a list of {of}, not {quoted(repr(value))}.")
    return value


def _json_values(column: Any) -> list[Any]:
    """Gives a float32 its shortest spelling, and None for what JSON has no number for."""
    values = plain_values(column)
    if values.dtype.kind != "f":
        return values.tolist()
    numbers = values.astype(str).astype(np.float64).tolist()
    return [number if math.isfinite(number) else None for number in numbers]
