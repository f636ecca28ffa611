"""The `submit` command, which starts a compiled pipeline on Kubeflow Pipelines."""

import argparse
import datetime
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from google.protobuf import json_format

from tfx_sequences._src.errors import Error, OptionError, unknown
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences.kubeflow._src.client import Client, NoResponseError
from tfx_sequences.kubeflow._src.node_description import check_run_parameter

_TYPES = {"NUMBER_INTEGER": int, "NUMBER_DOUBLE": float}
_FINAL_STATES = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_A_DAY = 86_400
_POLL_SECONDS = 5
_PATIENCE_SECONDS = 600  # How long polls may keep failing.
_MAY_HAVE_STARTED = "The run may have started: look before you try again."

Say = Callable[[str], None]


def submit(
    flags: argparse.Namespace, documents: Sequence[Any], parameters: Mapping[str, str], say: Say
) -> int:
    """Starts a run, waits for it if the flags ask for that, and returns the exit status.

    Args:
        documents: The compiled file's spec, followed by its Kubernetes settings if it has any.
        parameters: The run parameters, as text.
        say: Prints a line for the user.
    """
    if flags.timeout is not None and not flags.wait:
        raise OptionError("--timeout has an effect only with --wait.")
    if not documents or not isinstance(documents[0], dict) or "root" not in documents[0]:
        raise OptionError(f"{flags.file} is not a compiled pipeline. Run `compile` first.")
    values = _typed_parameters(documents[0], parameters)
    if flags.no_cache:
        _disable_cache(documents[0])
    client = Client(flags.host, flags.namespace, flags.token_file, flags.ca_bundle)
    with interruptible():
        run_id = _start(client, flags, documents, values, say)
        try:
            say(f"Started run {run_id}.")
            return _wait(client, run_id, flags.timeout or _A_DAY, say) if flags.wait else 0
        except KeyboardInterrupt:
            try:
                client.call(client.terminate_run, run_id)
            except Error as error:
                raise Error(f"run {run_id} could not be ended, and may go on: {error}") from None
            say(f"Asked Kubeflow to end run {run_id}.")
            raise


def _start(
    client: Client, flags: argparse.Namespace, documents: Sequence[Any], parameters: Any, say: Say
) -> str:
    """Returns the run's ID. The experiment comes first, so that a login page gets no pipeline."""
    name = flags.experiment or "Default"
    experiment = client.call(client.create_experiment, name, namespace=flags.namespace)
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "pipeline.yaml")
        package.write_text(yaml.safe_dump_all(documents))
        try:
            run = client.call(
                client.run_pipeline,
                experiment.experiment_id,
                f"{Path(flags.file).name} {datetime.datetime.now():%Y-%m-%d %H-%M-%S}",
                str(package),
                parameters,
                # Of all KFP, only the UI's form reads the file's root.
                pipeline_root=flags.pipeline_root or documents[0].get("defaultPipelineRoot"),
                service_account=flags.service_account,
            )
        except json_format.ParseError as error:
            raise OptionError(f"kfp cannot read {flags.file}: {error}") from None
        except NoResponseError as error:
            raise Error(f"{error} {_MAY_HAVE_STARTED}") from None
        except KeyboardInterrupt:
            say(_MAY_HAVE_STARTED)
            raise
    return run.run_id


def _disable_cache(pipeline: dict[str, Any]) -> None:
    """Sets every task, since kfp's own option misses those under a condition or exit handler."""
    for component in (pipeline["root"], *pipeline.get("components", {}).values()):
        for task in component.get("dag", {}).get("tasks", {}).values():
            task["cachingOptions"] = {"enableCache": False}


def _typed_parameters(pipeline: dict[str, Any], given: Mapping[str, str]) -> dict[str, Any]:
    """Converts the values to the types that the file declares."""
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


def _wait(client: Client, run_id: str, seconds: int, say: Say) -> int:
    """Polls until the run ends, since kfp's own wait never notices a cancelled run."""
    deadline, failing_since = time.monotonic() + seconds, None
    while True:
        try:
            state, failing_since = client.call(client.get_run, run_id).state, None
        except Error as error:
            state = None
            if failing_since is None:
                failing_since = time.monotonic()
                say(f"A poll failed; trying for {_PATIENCE_SECONDS} seconds more. {error}")
            if failing_since + _PATIENCE_SECONDS <= time.monotonic() <= deadline:
                raise Error(f"stopped waiting for run {run_id}, which may go on: {error}") from None
        if state in _FINAL_STATES:
            say(f"The run ended as {state}.")
            return int(state != "SUCCEEDED")
        if time.monotonic() > deadline:
            say("The time is up. The run goes on.")
            return 1
        time.sleep(_POLL_SECONDS)
