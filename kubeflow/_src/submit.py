"""The `submit` command, and a wrapper of kfp's client with time limits and clear errors."""

import argparse
import concurrent.futures
import datetime
import logging
import os
import ssl
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import kfp.client
import kfp_server_api
import urllib3
import yaml
from google.protobuf import json_format

from tfx_sequences._src.errors import Error, OptionError, unknown
from tfx_sequences._src.interrupts import interruptible
from tfx_sequences.kubeflow._src.node_description import check_run_parameter

_CALL_SECONDS = 60
_HOW_TO_LOG_IN = (
    "Put a valid bearer token in KFP_TOKEN, or your browser's session cookies in KFP_COOKIES. "
    "Inside the cluster, pass a service account's token with --token-file."
)
_PAGE_ADVICE = (
    "answered with a page or a redirect, not as the Pipelines API. Behind Kubeflow's dashboard, "
    f"--host ends in /pipeline. If it leads to a login page: {_HOW_TO_LOG_IN}"
)


class NoResponseError(Error):
    """A request got no response, so the server may or may not have acted on it."""


class Client(kfp.client.Client):
    """A client that leaves it to kfp to find the credentials or namespace that are not given."""

    def __init__(
        self, host: str, namespace: str | None, token_file: str | None, ca_bundle: str | None
    ) -> None:
        if not host:  # kfp would go looking for a cluster by itself.
            raise OptionError("--host should be the URL of the Pipelines API.")
        if ca_bundle:
            _check_ca_bundle(ca_bundle)
        self.host = host
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This client only works with")
            super().__init__(
                host,
                existing_token=None if token_file else _secret_variable("KFP_TOKEN"),
                credentials=_TokenFile(token_file) if token_file else None,
                cookies=_secret_variable("KFP_COOKIES"),
                ssl_ca_cert=ca_bundle,
                **({"namespace": namespace} if namespace else {}),
            )

    def get_kfp_healthz(self, sleep_duration: int = 5) -> Any:
        """Fails at once on a refusal, which kfp's constructor would log and retry for 25 s."""
        logging.root.addFilter(_raise_logged_refusal)
        try:
            return self.call(super().get_kfp_healthz, sleep_duration)
        finally:
            logging.root.removeFilter(_raise_logged_refusal)

    def call(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Calls one of kfp's methods, and turns its failure into advice."""
        try:
            response = _with_time_limit(lambda: method(*arguments, **options))
        except kfp_server_api.ApiException as error:
            raise Error(f"{self.host} {_refusal(error)}") from None
        except (TimeoutError, concurrent.futures.TimeoutError):
            raise NoResponseError(f"no Pipelines API answers at {self.host} (timed out).") from None
        except urllib3.exceptions.HTTPError as error:
            raise _connection_error(self.host, error) from None
        # kfp follows redirects, and reads a web page as an experiment or a run without an ID.
        if hasattr(response, "experiment_id") and not any(response.to_dict().values()):
            raise Error(f"{self.host} {_PAGE_ADVICE}")
        return response


class _TokenFile(kfp.client.TokenCredentialsBase):
    """Reads and checks the token for each request, since Kubernetes rotates it."""

    def __init__(self, file: str) -> None:
        self._file = file

    def refresh_api_key_hook(self, config: Any) -> None:
        source = f"--token-file {self._file}"
        try:
            text = Path(self._file).read_text(errors="replace")
        except OSError as error:
            raise OptionError(f"{source} cannot be read ({error.strerror}).") from None
        config.api_key["authorization"] = _header_value(source, text)


def _secret_variable(name: str) -> str | None:
    return _header_value(name, os.environ[name]) if os.environ.get(name) else None


def _header_value(source: str, secret: str) -> str:
    """Checks a secret here, since the HTTP library's own error would print it."""
    secret = secret.strip()
    if not (secret and secret.isascii() and secret.isprintable()):
        raise OptionError(f"{source} should hold one line of ASCII text.")
    return secret


def _check_ca_bundle(file: str) -> None:
    try:
        ssl.create_default_context(cafile=file)
    except ssl.SSLError:
        raise OptionError(f"--ca-bundle {file} should hold PEM certificates.") from None
    except OSError as error:
        raise OptionError(f"--ca-bundle {file} cannot be read ({error.strerror}).") from None


def _with_time_limit(function: Callable[[], Any]) -> Any:
    """Calls the function in a daemon thread, which lets the program exit even if it hangs."""
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def work() -> None:
        try:
            outcome.set_result(function())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result(_CALL_SECONDS)


def _raise_logged_refusal(record: logging.LogRecord) -> bool:
    """Raises a refusal. A server error is retried but not logged, as it may hold a cookie."""
    error = record.exc_info[1] if record.exc_info else None
    if not isinstance(error, kfp_server_api.ApiException):
        return True
    if error.status < 500:
        raise error
    return False


def _refusal(error: kfp_server_api.ApiException) -> str:
    """Describes the server's response, and what to do about it."""
    is_page = "html" in error.headers.get("Content-Type", "")
    details = "" if is_page else error.body.strip()[:500]
    advice = ""
    if error.status == 401:
        advice = f"You are not logged in. {_HOW_TO_LOG_IN}"
    elif error.status == 403:
        advice = (
            "Check that --namespace is a profile in which you may start runs, and that you may "
            f"use any --service-account. If you are not logged in: {_HOW_TO_LOG_IN}"
        )
    elif "empty namespace" in details:
        advice = "Pass your profile as --namespace."
    elif is_page and error.status < 500:
        advice = f"It {_PAGE_ADVICE}"
    return " ".join(filter(None, [f"answered {error.status} {error.reason}.", advice, details]))


def _connection_error(host: str, error: Exception) -> Error:
    if isinstance(error, urllib3.exceptions.MaxRetryError):
        if "/apis/" not in str(error.url).partition("?")[0]:  # A redirect led elsewhere.
            return Error(f"{host} {_PAGE_ADVICE}")
        error = error.reason or error
    if isinstance(error, urllib3.exceptions.SSLError):
        return Error(
            f"no trusted TLS connection can be made to {host}. If the cluster has a CA of its "
            f"own, pass its certificate with --ca-bundle. ({error})"
        )
    return NoResponseError(f"no Pipelines API answers at {host} ({error.__cause__ or error}).")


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
