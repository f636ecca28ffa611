"""The `serve` command, which answers requests for predictions until it is stopped."""

import argparse
import asyncio
import contextlib
import gc
import importlib.util
import re

from tfx_sequences._src.errors import Error, OptionError
from tfx_sequences._src.interrupts import stopped_by
from tfx_sequences.pipeline._src.cli.terminal import say


def main(arguments: argparse.Namespace) -> None:
    _check(arguments)
    with contextlib.suppress(KeyboardInterrupt), stopped_by(_interrupt):  # Loading takes a while.
        from tfx_sequences._src.serving.http_server import Server
        from tfx_sequences._src.serving.newest_model import NewestModel

        gc.freeze()  # No collection need look at TensorFlow's modules while a request waits.
        models, most_bytes = NewestModel(arguments.model_dir), arguments.max_request_mb << 20
        server = Server(models, arguments.name, most_bytes, _say_if_heard)
        try:
            asyncio.run(server.run(arguments.host, arguments.port))
        except OSError as error:
            where = f"{arguments.host}, port {arguments.port}"
            raise Error(f"cannot listen on {where} ({error.strerror}).") from None


def _interrupt() -> None:
    raise KeyboardInterrupt


def _check(arguments: argparse.Namespace) -> None:
    if not importlib.util.find_spec("aiohttp"):
        raise Error("serve needs aiohttp. Install this package with its extra `serve`.")
    if not re.fullmatch(r"\w[\w.-]*", arguments.name, re.ASCII):
        raise OptionError("--name should have only letters, digits, '_', '.' and '-'.")
    if not arguments.host:
        raise OptionError("--host should be an address. For all of this machine's, pass 0.0.0.0.")
    if arguments.port not in range(2**16):
        raise OptionError("--port should lie between 0 and 65535.")
    if arguments.max_request_mb < 1:
        raise OptionError("--max-request-mb should be at least 1.")


def _say_if_heard(text: str) -> None:
    with contextlib.suppress(OSError):  # The server outlives a reader of its output.
        say(text)
