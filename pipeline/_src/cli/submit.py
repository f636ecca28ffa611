"""`submit`: starts a compiled file on Kubeflow Pipelines."""

import argparse
import datetime
import os
import time
from pathlib import Path
from typing import Any

import yaml

from tfx_sequences._src.errors import Error, OptionError, unknown
from tfx_sequences.kubeflow._src.client import Client, Credentials, NewRun
from tfx_sequences.pipeline._src.cli.terminal import pairs, say

_TYPES = {"NUMBER_INTEGER": int, "NUMBER_DOUBLE": float}
_ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_A_DAY = 86_400
_POLL_SECONDS = 5
_PATIENCE_SECONDS = 600  # How long polls may fail on end.


def main(arguments: argparse.Namespace) -> int:
    if arguments.timeout is not None and not arguments.wait:
        raise OptionError("--timeout has an effect only with --wait.")
    credentials = Credentials(
        token=os.environ.get("KFP_TOKEN"),
        token_file=arguments.token_file,
        cookies=os.environ.get("KFP_COOKIES"),
    )
    client = Client(arguments.host, credentials, arguments.ca_bundle)
    run = _new_run(arguments)
    run_id = client.start(run, client.experiment_id(arguments.experiment, arguments.namespace))
    say(f"Run details: {client.page(run_id)}")
    say(f"Started run {run_id}.")
    return _wait(client, run_id, arguments.timeout or _A_DAY) if arguments.wait else 0


def _new_run(arguments: argparse.Namespace) -> NewRun:
    file = Path(arguments.file)
    pipeline, platform = _read(file)
    if arguments.no_cache:
        _disable_cache(pipeline)
    return NewRun(
        name=f"{file.name} {datetime.datetime.now():%Y-%m-%d %H-%M-%S}",
        spec={"pipeline_spec": pipeline, "platform_spec": platform} if platform else pipeline,
        parameters=_parameters(pipeline, pairs("--param", arguments.param)),
        # Of all KFP, only the UI's form reads the file's root.
        pipeline_root=arguments.pipeline_root or pipeline.get("defaultPipelineRoot"),
        service_account=arguments.service_account,
    )


def _read(file: Path) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The pipeline's spec, and the platform's if the file has one."""
    try:
        documents = list(yaml.safe_load_all(file.read_bytes()))
    except OSError as error:
        raise OptionError(f"{file} cannot be read ({error.strerror}).") from None
    except yaml.YAMLError:
        documents = []
    if not documents or not isinstance(documents[0], dict) or "root" not in documents[0]:
        raise OptionError(f"{file} is not a compiled pipeline. Run `compile` first.")
    return documents[0], documents[1] if len(documents) > 1 else None


def _disable_cache(pipeline: dict[str, Any]) -> None:
    """Tasks under a condition or an exit handler are in a component's graph, not in the root's."""
    for component in (pipeline["root"], *pipeline.get("components", {}).values()):
        for task in component.get("dag", {}).get("tasks", {}).values():
            task["cachingOptions"] = {"enableCache": False}


def _parameters(pipeline: dict[str, Any], given: dict[str, str]) -> dict[str, Any]:
    """The values in the types that the file declares."""
    declared, values = pipeline["root"].get("inputDefinitions", {}).get("parameters", {}), {}
    for name, text in given.items():
        if name not in declared:
            raise OptionError(unknown("run parameter", name, declared))
        kind: Any = _TYPES.get(declared[name]["parameterType"], str)
        try:
            values[name] = kind(text)
        except ValueError:
            raise OptionError(f"{name}={text!r}: should be {kind.__name__}.") from None
    return values


def _wait(client: Client, run_id: str, seconds: int) -> int:
    deadline = time.monotonic() + seconds
    while (state := _poll(client, run_id, deadline)) not in _ENDED:
        if time.monotonic() > deadline:
            say("The time is up. The run goes on.")
            return 1
        time.sleep(_POLL_SECONDS)
    say(f"The run ended as {state}.")
    return int(state != "SUCCEEDED")


def _poll(client: Client, run_id: str, deadline: float) -> str | None:
    """The run's state, or None if the deadline passes first. A failure is tried again."""
    failing_since = None
    while True:
        try:
            return client.state(run_id)
        except Error as error:
            now = time.monotonic()
            if failing_since is None:
                failing_since = now
                say(f"A poll failed; trying for {_PATIENCE_SECONDS} seconds more. {error}")
            if now > deadline:
                return None
            if now - failing_since >= _PATIENCE_SECONDS:
                raise Error(f"stopped waiting for run {run_id}, which may go on: {error}") from None
        time.sleep(_POLL_SECONDS)
