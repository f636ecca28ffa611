"""`submit`: starts a compiled file on Kubeflow Pipelines."""

import argparse
import datetime
import os
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from google.protobuf import json_format

from tfx_sequences._src.errors import Error, OptionError, unknown
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences.kubeflow._src.extra import require_kfp
from tfx_sequences.kubeflow._src.placeholders import check_run_parameter
from tfx_sequences.pipeline._src.cli.terminal import pairs, say
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml_documents

if TYPE_CHECKING:
    from tfx_sequences.kubeflow._src.client import Client

_TYPES = {"NUMBER_INTEGER": int, "NUMBER_DOUBLE": float}
_ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_A_DAY = 86_400
_POLL_SECONDS = 5
_PATIENCE_SECONDS = 600  # How long polls may fail on end.
_MAY_HAVE_STARTED = "The run may have started: look before you try again."


def main(arguments: argparse.Namespace) -> int:
    if arguments.timeout is not None and not arguments.wait:
        raise OptionError("--timeout has an effect only with --wait.")
    documents = _read(Path(arguments.file))
    parameters = _parameters(documents[0], pairs("--param", arguments.param))
    if arguments.no_cache:
        _disable_cache(documents[0])
    client = _connect(arguments)
    with interruptible():
        run_id = _start(client, arguments, documents, parameters)
        try:
            say(f"Started run {run_id}.")
            return _wait(client, run_id, arguments.timeout or _A_DAY) if arguments.wait else 0
        except KeyboardInterrupt:
            _terminate(client, run_id)
            raise


def _connect(arguments: argparse.Namespace) -> "Client":
    require_kfp()
    from tfx_sequences.kubeflow._src.client import Client

    return Client(arguments.host, arguments.namespace, arguments.token_file, arguments.ca_bundle)


def _start(
    client: "Client",
    arguments: argparse.Namespace,
    documents: list[dict[str, Any]],
    parameters: dict[str, Any],
) -> str:
    """Returns the run's ID. The experiment comes first, so that a login page gets no pipeline."""
    from tfx_sequences.kubeflow._src.client import NoAnswerError

    name = os.environ.get("KF_PIPELINES_OVERRIDE_EXPERIMENT_NAME", arguments.experiment)
    experiment = client.call(
        client.create_experiment, name or "Default", namespace=arguments.namespace
    )
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "pipeline.yaml")
        package.write_text(yaml.safe_dump_all(documents))
        try:
            run = client.call(
                client.run_pipeline,
                experiment.experiment_id,
                f"{Path(arguments.file).name} {datetime.datetime.now():%Y-%m-%d %H-%M-%S}",
                str(package),
                parameters,
                # Of all KFP, only the UI's form reads the file's root.
                pipeline_root=arguments.pipeline_root or documents[0].get("defaultPipelineRoot"),
                service_account=arguments.service_account,
            )
        except json_format.ParseError as error:
            raise OptionError(f"kfp cannot read {arguments.file}: {error}") from None
        except NoAnswerError as error:
            raise Error(f"{error} {_MAY_HAVE_STARTED}") from None
        except KeyboardInterrupt:
            say(_MAY_HAVE_STARTED)
            raise
    return run.run_id


def _read(file: Path) -> list[dict[str, Any]]:
    """The pipeline's spec, and then the platform's if the file has one."""
    try:
        documents = parse_yaml_documents(file.read_bytes())
    except OSError as error:
        raise OptionError(f"{file} cannot be read ({error.strerror}).") from None
    except OptionError as error:
        raise OptionError(
            f"{file} is not a compiled pipeline: {error} Run `compile` first."
        ) from None
    if not documents or not isinstance(documents[0], dict) or "root" not in documents[0]:
        raise OptionError(f"{file} is not a compiled pipeline. Run `compile` first.")
    return documents


def _disable_cache(pipeline: dict[str, Any]) -> None:
    """kfp's `enable_caching` misses the tasks under a condition or an exit handler."""
    for component in (pipeline["root"], *pipeline.get("components", {}).values()):
        for task in component.get("dag", {}).get("tasks", {}).values():
            task["cachingOptions"] = {"enableCache": False}


def _parameters(pipeline: dict[str, Any], given: dict[str, str]) -> dict[str, Any]:
    """The values in the types that the file declares."""
    declared, values = pipeline["root"].get("inputDefinitions", {}).get("parameters", {}), {}
    for name, text in given.items():
        if name not in declared:
            raise OptionError(unknown("run parameter", name, declared))
        check_run_parameter(name, text)
        kind: Any = _TYPES.get(declared[name]["parameterType"], str)
        try:
            values[name] = kind(text)
        except ValueError:
            raise OptionError(f"{name}={text!r}: should be {kind.__name__}.") from None
    return values


def _wait(client: "Client", run_id: str, seconds: int) -> int:
    """kfp's own wait never notices that a run was cancelled."""
    deadline = time.monotonic() + seconds
    while (state := _poll(client, run_id, deadline)) not in _ENDED:
        if time.monotonic() > deadline:
            say("The time is up. The run goes on.")
            return 1
        time.sleep(_POLL_SECONDS)
    say(f"The run ended as {state}.")
    return int(state != "SUCCEEDED")


def _terminate(client: "Client", run_id: str) -> None:
    try:
        client.call(client.terminate_run, run_id)
    except Error as error:
        raise Error(f"run {run_id} could not be ended, and may go on: {error}") from None
    say(f"Asked Kubeflow to end run {run_id}.")


def _poll(client: "Client", run_id: str, deadline: float) -> str | None:
    """The run's state, or None if the deadline passes first. A failure is tried again."""
    failing_since = None
    while True:
        try:
            return client.call(client.get_run, run_id).state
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
