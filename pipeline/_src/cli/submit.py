"""`submit`: a compiled file, started through the official client."""

import argparse
import os
import time
from pathlib import Path
from typing import Any

import yaml

from tfx_sequences._src.errors import Error, OptionError, unknown
from tfx_sequences.kubeflow._src.extra import require_kfp
from tfx_sequences.pipeline._src.cli.terminal import pairs, say

_TYPES = {"NUMBER_INTEGER": int, "NUMBER_DOUBLE": float}
_ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_A_DAY = 86_400


def main(arguments: argparse.Namespace) -> int:
    if arguments.timeout is not None and not arguments.wait:
        raise OptionError("--timeout has an effect only with --wait.")
    if not arguments.host:  # The client would go looking for a cluster by itself.
        raise OptionError("--host should be the URL of the Pipelines API.")
    parameters = _parameters(Path(arguments.file), pairs("--param", arguments.param))
    require_kfp()
    import kfp
    import kfp_server_api
    import urllib3

    try:
        client = kfp.Client(
            host=arguments.host,
            existing_token=os.environ.get("KFP_TOKEN"),
            **({"namespace": arguments.namespace} if arguments.namespace else {}),
        )
        run = client.create_run_from_pipeline_package(
            arguments.file,
            parameters,
            experiment_name=arguments.experiment,
            namespace=arguments.namespace,
            pipeline_root=arguments.pipeline_root,
        )
        say(f"Started run {run.run_id}.")
        return _wait(client, run.run_id, arguments.timeout or _A_DAY) if arguments.wait else 0
    except kfp_server_api.ApiException as error:
        body = str(error.body or "")[:500]
        raise Error(f"{arguments.host} answered {error.status} {error.reason}. {body}") from None
    except (urllib3.exceptions.HTTPError, TimeoutError):
        raise Error(f"no Pipelines API answers at {arguments.host}.") from None


def _wait(client: Any, run_id: str, seconds: int) -> int:
    """The client's own wait never notices that a run was cancelled."""
    deadline = time.monotonic() + seconds
    while (state := client.get_run(run_id).state) not in _ENDED:
        if time.monotonic() > deadline:
            say("The time is up. The run goes on.")
            return 1
        time.sleep(5)
    say(f"The run ended as {state}.")
    return int(state != "SUCCEEDED")


def _parameters(file: Path, given: dict[str, str]) -> dict[str, Any]:
    """The values in the types that the file declares."""
    try:
        if file.suffix not in (".yaml", ".yml"):
            raise OptionError(f"{file} should end in .yaml, as the client demands.")
        root = next(yaml.safe_load_all(file.read_bytes()))["root"]
    except OSError as error:
        raise OptionError(f"{file} cannot be read ({error.strerror}).") from None
    except (yaml.YAMLError, KeyError, TypeError, StopIteration):
        raise OptionError(f"{file} is not a compiled pipeline. Run `compile` first.") from None
    declared, values = root.get("inputDefinitions", {}).get("parameters", {}), {}
    for name, text in given.items():
        if name not in declared:
            raise OptionError(unknown("run parameter", name, declared))
        kind: Any = _TYPES.get(declared[name]["parameterType"], str)
        try:
            values[name] = kind(text)
        except ValueError:
            raise OptionError(f"{name}={text!r}: should be {kind.__name__}.") from None
    return values
