"""The four calls that `submit` makes to the REST API of Kubeflow Pipelines.

kfp's own client is not used. It sets no time limit, follows a redirect to a login page, reports a
refusal as a failed health check, and by itself takes credentials from the home folder, from the
environment and, for some hosts, from Google's metadata server.
"""

import dataclasses
import json
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests

from tfx_sequences._src.errors import Error, OptionError

_REQUEST_SECONDS = 60
_EQUALS = 1  # The operation's number in a filter.
_HOW_TO_LOG_IN = (
    "Put a valid bearer token in KFP_TOKEN, or your browser's session cookies in KFP_COOKIES. "
    "Inside the cluster, pass a service account's token with --token-file."
)


class NoAnswerError(Error):
    """A request got no answer, so the server may or may not have acted on it."""


@dataclasses.dataclass(frozen=True, repr=False)
class Credentials:
    """Who is calling.

    Attributes:
        token_file: replaces `token`. It is read for each request, as Kubernetes rotates it.
        cookies: the value of a `Cookie` header.
    """

    token: str | None = None
    token_file: str | None = None
    cookies: str | None = None

    def headers(self) -> dict[str, str]:
        headers = {}
        if self.token_file:
            headers["Authorization"] = f"Bearer {_read_token(self.token_file)}"
        elif self.token:
            headers["Authorization"] = f"Bearer {_header_value('KFP_TOKEN', self.token)}"
        if self.cookies:
            headers["Cookie"] = _header_value("KFP_COOKIES", self.cookies)
        return headers


def _read_token(file: str) -> str:
    try:
        text = Path(file).read_text(errors="replace")
    except OSError as error:
        raise OptionError(f"--token-file {file} cannot be read ({error.strerror}).") from None
    return _header_value(f"--token-file {file}", text)


def _header_value(source: str, secret: str) -> str:
    """Checked here, since the HTTP library's own complaint would print the secret."""
    secret = secret.strip()
    if not (secret and secret.isascii() and secret.isprintable()):
        raise OptionError(f"{source} should hold one line of ASCII text.")
    return secret


@dataclasses.dataclass(frozen=True)
class NewRun:
    """What to start.

    Attributes:
        spec: the pipeline, as the API takes it.
        pipeline_root: for artifacts, or None for the cluster's own.
        service_account: that the pods run as, or None for the cluster's own.
    """

    name: str
    spec: Mapping[str, Any]
    parameters: Mapping[str, Any]
    pipeline_root: str | None
    service_account: str | None


class Client:
    """Talks to `host` and to nothing else, with no credentials but those it is given."""

    def __init__(self, host: str, credentials: Credentials, ca_bundle: str | None) -> None:
        if not host:
            raise OptionError("--host should be the URL of the Pipelines API.")
        self._host = (host if "://" in host else f"https://{host}").rstrip("/")
        self._credentials = credentials
        self._session = requests.Session()
        self._session.trust_env = False  # Or it would use ~/.netrc and proxies.
        if ca_bundle:
            _check_ca_bundle(ca_bundle)
            self._session.verify = ca_bundle

    def experiment_id(self, name: str, namespace: str | None) -> str:
        """Creates the experiment, unless there is one of that name."""
        named = {"operation": _EQUALS, "key": "display_name", "stringValue": name}
        query = {"filter": json.dumps({"predicates": [named]}), "namespace": namespace}
        if found := self._request("GET", "experiments", params=query).get("experiments"):
            return found[0]["experiment_id"]
        experiment = _without_none(display_name=name, namespace=namespace)
        return self._request("POST", "experiments", json=experiment)["experiment_id"]

    def start(self, run: NewRun, experiment_id: str) -> str:
        """Returns the run's ID."""
        config = _without_none(parameters=run.parameters, pipeline_root=run.pipeline_root)
        body = _without_none(
            experiment_id=experiment_id,
            display_name=run.name,
            pipeline_spec=run.spec,
            runtime_config=config,
            service_account=run.service_account,
        )
        try:
            return self._request("POST", "runs", json=body)["run_id"]
        except NoAnswerError as error:
            raise Error(f"{error} The run may have started: look before you try again.") from None

    def state(self, run_id: str) -> str | None:
        return self._request("GET", f"runs/{run_id}").get("state")

    def page(self, run_id: str) -> str:
        """The run's address in the UI."""
        return f"{self._host}/#/runs/details/{run_id}"

    def _request(self, method: str, path: str, **content: Any) -> dict[str, Any]:
        try:
            response = self._session.request(
                method,
                f"{self._host}/apis/v2beta1/{path}",
                headers=self._credentials.headers(),
                timeout=_REQUEST_SECONDS,
                allow_redirects=False,
                **content,
            )
        except requests.exceptions.SSLError as error:
            raise Error(
                f"no trusted TLS connection can be made to {self._host}. If the cluster has a CA "
                f"of its own, pass its certificate with --ca-bundle. ({_first_cause(error)})"
            ) from None
        except requests.RequestException as error:
            reason = _first_cause(error)
            raise NoAnswerError(f"no Pipelines API answers at {self._host} ({reason}).") from None
        if not 200 <= response.status_code < 300:
            raise Error(f"{self._host} {_refusal(response)}")
        try:
            return response.json()
        except requests.JSONDecodeError:
            raise Error(
                f"{self._host} answered with a page, not as the Pipelines API. Behind Kubeflow's "
                f"dashboard, --host ends in /pipeline. If it is a login page: {_HOW_TO_LOG_IN}"
            ) from None


def _refusal(response: requests.Response) -> str:
    """What the server answered, and what to do about it."""
    answered = f"answered {response.status_code} {response.reason}"
    if response.is_redirect:
        target = response.headers["Location"].partition("?")[0]
        return (
            f"{answered}, and points to {target}. If the API has moved there, change --host. "
            f"If it is a login page: {_HOW_TO_LOG_IN}"
        )
    is_page = "html" in response.headers.get("Content-Type", "")
    details = "" if is_page else response.text.strip()[:500]
    advice = ""
    if response.status_code == requests.codes.unauthorized:
        advice = f"You are not logged in. {_HOW_TO_LOG_IN}"
    elif response.status_code == requests.codes.forbidden:
        advice = (
            "Check that --namespace is a profile in which you may start runs, and that you may "
            f"use any --service-account. If you are not logged in: {_HOW_TO_LOG_IN}"
        )
    elif "empty namespace" in details:
        advice = "Pass your profile as --namespace."
    return " ".join(filter(None, [f"{answered}.", advice, details]))


def _check_ca_bundle(file: str) -> None:
    try:
        ssl.create_default_context(cafile=file)
    except ssl.SSLError:
        raise OptionError(f"--ca-bundle {file} should hold PEM certificates.") from None
    except OSError as error:
        raise OptionError(f"--ca-bundle {file} cannot be read ({error.strerror}).") from None


def _first_cause(error: OSError) -> OSError:
    """The system's own short error, such as "Connection refused", under the libraries' wrappers."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, OSError):
            error = cause
        cause = cause.__cause__ or cause.__context__
    return error


def _without_none(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
