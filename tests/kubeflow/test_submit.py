"""`submit`, against a stand-in for the Pipelines API on loopback."""

import contextlib
import dataclasses
import http.server
import json
import os
import signal
import threading
import urllib.parse

import kfp
import pytest
import yaml

from tests.support.certificates import self_signed
from tfx_sequences.kubeflow._src import submit
from tfx_sequences.pipeline._src.cli import main


@dataclasses.dataclass
class Request:
    path: str
    query: dict
    headers: dict
    body: dict | None


class Api(http.server.BaseHTTPRequestHandler):
    """`server.faults[path]` lists functions, each of which answers one request for that path.

    `server.gate`, if it is set, answers all others.
    """

    timeout = 60

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        path = f"{self.command} {url.path.removeprefix('/apis/v2beta1/')}"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        query = dict(urllib.parse.parse_qsl(url.query))
        self.server.requests.append(Request(path, query, self.headers, body))
        if faults := self.server.faults.get(path):
            return faults.pop(0)(self)
        if self.server.gate:
            return self.server.gate(self)
        answers = {
            "GET healthz": {"multi_user": False},
            "GET experiments": {},
            "POST experiments": {"experiment_id": "e1"},
            "POST runs": {"run_id": "r1"},
            "POST runs/r1:terminate": {},
            "GET runs/r1": {"run_id": "r1", "state": self.server.state},
        }
        return self.reply(json.dumps(answers[path]))

    do_POST = do_GET

    def reply(self, text="", status=200, headers=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        for name, value in (headers or {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def answer(*how):
    return lambda handler: handler.reply(*how)


def hang_up(handler):
    pass


@contextlib.contextmanager
def serving(file, tls=None):
    """On leaving, waits for the threads of any calls that the command has given up on."""
    earlier = set(threading.enumerate())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests, server.faults, server.state = [], {}, "SUCCEEDED"
        server.gate = None
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.sent = lambda path: [r for r in server.requests if r.path == path]
        server.submit = lambda *more, file=file: main(
            ["submit", str(file), f"--host={server.url}", *more]
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
    for thread in set(threading.enumerate()) - earlier:
        thread.join(60)
        assert not thread.is_alive()


@pytest.fixture(autouse=True)
def context_file(monkeypatch, tmp_path):
    """Keeps the machine's own settings from kfp, which works out its paths when it is imported."""
    for name in [name for name in os.environ if name.startswith(("KFP_", "KF_PIPELINES_"))]:
        monkeypatch.delenv(name)
    path = tmp_path / ".config/kfp/context.json"
    path.parent.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(kfp.Client, "_LOCAL_KFP_CONTEXT", str(path))
    monkeypatch.setattr(kfp.Client, "_NAMESPACE_PATH", str(tmp_path / "pod_namespace"))
    monkeypatch.setattr(submit, "_POLL_SECONDS", 0.01)
    return path


@pytest.fixture
def file(tmp_path):
    """A pipeline with a task that is cached, one that is not, and one under a condition."""
    cached = {"cachingOptions": {"enableCache": True}}
    pipeline = {
        "defaultPipelineRoot": "minio://b/own",
        "components": {"condition": {"dag": {"tasks": {"inner": dict(cached)}}}, "leaf": {}},
        "root": {
            "inputDefinitions": {"parameters": {"steps": {"parameterType": "NUMBER_INTEGER"}}},
            "dag": {"tasks": {"cached": dict(cached), "fresh": {"cachingOptions": {}}}},
        },
    }
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(pipeline))
    return tmp_path / "small.yaml"


@pytest.fixture
def api(file):
    with serving(file) as server:
        yield server


def test_flags_and_variables_reach_the_server(api, tmp_path, monkeypatch):
    rain = tmp_path / "rain.yaml"
    compiling = ["compile", "--example=rain", "--backend=kfp", "--image=ours", "--gpus=1"]
    assert main([*compiling, f"--output={rain}"]) == 0
    monkeypatch.setenv("KFP_TOKEN", "secret")
    monkeypatch.setenv("KFP_COOKIES", "session=a; other=b")
    flags = ["--param=steps=5", "--param=data=/data/a=b"]
    flags += ["--namespace=team", "--experiment=Tries", "--service-account=runner"]
    assert api.submit(*flags, file=rain) == 0
    _, experiment, run = api.requests
    assert experiment.body == {"display_name": "Tries", "namespace": "team"}
    assert run.body["runtime_config"]["parameters"] == {"steps": 5, "data": "/data/a=b"}
    assert run.body["service_account"] == "runner"
    assert set(run.body["pipeline_spec"]) == {"pipeline_spec", "platform_spec"}
    assert run.headers["Authorization"] == "Bearer secret"
    assert run.headers["Cookie"] == "session=a; other=b"


def test_the_files_root_and_caching_hold_unless_flags_replace_them(api, file):
    api.faults["GET experiments"] = [answer('{"experiments": [{"experiment_id": "old"}]}')]
    assert api.submit() == api.submit("--no-cache", "--pipeline-root=s3://b/given") == 0
    plain, flagged = (request.body for request in api.sent("POST runs"))
    assert (plain["experiment_id"], flagged["experiment_id"]) == ("old", "e1")
    assert plain["pipeline_spec"] == yaml.safe_load(file.read_text())
    assert plain["runtime_config"]["pipeline_root"] == "minio://b/own"
    assert flagged["runtime_config"]["pipeline_root"] == "s3://b/given"
    assert json.dumps(flagged["pipeline_spec"]).count('"cachingOptions": {}') == 3


def test_the_namespace_and_cookies_of_kfps_context_are_used(api, context_file):
    context_file.write_text('{"namespace": "mine", "client_authentication_cookie": "a=b"}')
    assert api.submit() == api.submit("--namespace=given") == 0
    assert [r.body["namespace"] for r in api.sent("POST experiments")] == ["mine", "given"]
    assert {request.headers["Cookie"] for request in api.requests} == {"a=b"}


def test_a_pods_own_namespace_is_used_on_a_cluster_with_several_users(api, tmp_path):
    (tmp_path / "pod_namespace").write_text("pods")
    api.faults["GET healthz"] = [answer('{"multi_user": true}')]
    assert api.submit() == 0
    assert api.sent("POST experiments")[0].body["namespace"] == "pods"


def test_the_token_for_an_identity_aware_proxy_is_used(api, monkeypatch):
    monkeypatch.setenv("KF_PIPELINES_IAP_OAUTH2_CLIENT_ID", "iap")
    monkeypatch.setattr("kfp.client.auth.get_auth_token", lambda name, *_: (f"for-{name}", False))
    assert api.submit() == 0
    assert {request.headers["Authorization"] for request in api.requests} == {"Bearer for-iap"}


page = answer("<html>", 200, {"Content-Type": "text/html"})
redirect = answer("", 302, {"Location": "/dex/auth?state=private"})


def login(handler):
    (page if handler.path.startswith("/dex") else redirect)(handler)


@pytest.mark.parametrize("flags", [[], ["--namespace=team"]], ids=["health check", "none"])
@pytest.mark.parametrize(
    ("gate", "phrases"),
    [
        (answer("expired", 401, {"Set-Cookie": "private"}), ["401", "KFP_TOKEN", "expired"]),
        (answer("RBAC: access denied", 403), ["answered 403", "--namespace", "access denied"]),
        (login, ["a redirect", "KFP_COOKIES"]),
        (redirect, ["a redirect", "KFP_COOKIES"]),
        (page, ["/pipeline", "KFP_COOKIES"]),
        (answer("cannot have an empty namespace in multi-user mode", 400), ["--namespace"]),
        (hang_up, ["no Pipelines API answers"]),
    ],
)
def test_a_refusal_says_what_to_do(api, capfd, caplog, monkeypatch, gate, phrases, flags):
    monkeypatch.setenv("KFP_TOKEN", "private")
    api.gate = gate
    assert (api.submit(*flags), api.sent("POST runs")) == (2, [])
    out, err = capfd.readouterr()
    assert [phrase for phrase in phrases if phrase not in err.splitlines()[-1]] == []
    assert "private" not in out + err + caplog.text
    assert len(api.sent("GET healthz")) <= 1 or gate is hang_up  # urllib3 reconnects at once.


@pytest.fixture
def silence(monkeypatch):
    """A fault that gives no answer while the test lasts, and then hangs up.

    A late answer would make kfp print from its thread while pytest replaces `sys.stdout`, which
    can crash the interpreter (https://github.com/python/cpython/issues/130163).
    """
    monkeypatch.setattr(submit, "_CALL_SECONDS", 2)
    over = threading.Event()
    yield lambda handler: over.wait(60)
    over.set()


def test_a_start_that_is_never_answered_ends_and_is_not_repeated(api, capfd, silence):
    api.faults["POST runs"] = [silence]
    assert (api.submit(), len(api.sent("POST runs"))) == (2, 1)
    assert "timed out). The run may have started" in capfd.readouterr().err


def test_waiting_outlasts_a_poll_that_is_never_answered(api, capfd, silence):
    api.faults["GET runs/r1"] = [silence]
    assert api.submit("--wait", "--timeout=60") == 0
    assert "timed out" in capfd.readouterr().out


def test_a_mistake_is_named_before_anything_is_sent(api, file, capfd, monkeypatch):
    monkeypatch.setenv("KF_PIPELINES_ENDPOINT", api.url)  # Where kfp would go without a host.
    for flag, message in {
        "--host=": "--host should be",
        "--param=steps=$(HOME)": "the cluster would replace",
        "--param=step=5": "Did you mean 'steps'",
        "--param=steps=many": "should be int",
        f"--token-file={file}.gone": "cannot be read",
        f"--token-file={file}": "should hold one line",
        f"--ca-bundle={file}.gone": "cannot be read",
        f"--ca-bundle={file}": "should hold PEM certificates",
    }.items():
        assert api.submit(flag) == 2
        assert message in capfd.readouterr().err
    monkeypatch.setenv("KFP_COOKIES", "top\nsecret")
    assert api.submit() == 2
    assert capfd.readouterr().err == "error: KFP_COOKIES should hold one line of ASCII text.\n"
    assert api.requests == []


def test_a_clusters_own_ca_is_trusted_only_if_it_is_given(file, tmp_path, capfd):
    self_signed(tmp_path / "other.pem")
    with serving(file, self_signed(tmp_path / "ca.pem")) as api:
        assert api.submit() == api.submit(f"--ca-bundle={tmp_path}/other.pem") == 2
        assert (capfd.readouterr().err.count("with --ca-bundle"), api.requests) == (2, [])
        assert api.submit(f"--ca-bundle={tmp_path}/ca.pem", "--wait") == 0


@pytest.mark.parametrize(("state", "status"), [("SUCCEEDED", 0), ("FAILED", 1), ("CANCELED", 1)])
def test_waiting_gives_the_runs_result(api, capfd, state, status):
    api.state = state
    assert api.submit("--wait", "--timeout=20") == status
    assert f"ended as {state}" in capfd.readouterr().out


def test_waiting_outlasts_failed_polls_and_a_rotated_token(api, tmp_path, capfd):
    token = tmp_path / "token"
    token.write_text("first\n")

    def rotate(handler):
        token.write_text("second\n")
        handler.reply("expired", 401)

    api.faults["GET runs/r1"] = [answer("", 503), page, answer('{"state": "RUNNING"}'), rotate]
    assert api.submit("--wait", "--timeout=60", f"--token-file={token}") == 0
    tokens = [request.headers["Authorization"] for request in api.sent("GET runs/r1")]
    assert tokens == ["Bearer first"] * 4 + ["Bearer second"]
    assert capfd.readouterr().out.count("A poll failed; trying for 600 seconds more.") == 2


def test_waiting_ends_if_polls_keep_failing(api, capfd, monkeypatch):
    api.faults["GET runs/r1"] = [answer("", 503)] * 10_000
    assert api.submit("--wait", "--timeout=1") == 1
    assert "The time is up" in capfd.readouterr().out
    monkeypatch.setattr(submit, "_PATIENCE_SECONDS", 0.05)
    assert api.submit("--wait", "--timeout=60") == 2
    assert "stopped waiting for run r1, which may go on" in capfd.readouterr().err


def send(number):
    """Answers a poll with a signal to the command, which runs in the main thread."""

    def fault(handler):
        signal.pthread_kill(threading.main_thread().ident, number)

    return fault


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_while_waiting_ends_the_run(api, capfd, number):
    api.state, api.faults["GET runs/r1"] = "RUNNING", [send(number)]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # `&` in a shell ignores it.
    assert api.submit("--wait", "--timeout=20") == 128 + number
    signal.signal(signal.SIGINT, before)
    assert len(api.sent("POST runs/r1:terminate")) == 1
    assert "Asked Kubeflow to end run r1." in capfd.readouterr().out


def test_a_run_that_cannot_be_ended_is_said_to_go_on(api, capfd):
    api.state, api.faults["GET runs/r1"] = "RUNNING", [send(signal.SIGTERM)]
    api.faults["POST runs/r1:terminate"] = [answer("no", 403)]
    assert api.submit("--wait", "--timeout=20") == 2
    assert "run r1 could not be ended, and may go on" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("value", "message"),
    [("[" * 5000 + "]" * 5000, "nested more than 64 deep"), ("&a [*a]", "stands inside the value")],
    ids=["deep", "endless"],
)
def test_a_file_of_endless_yaml_is_refused_before_any_request(api, file, capfd, value, message):
    file.write_text(f"{file.read_text()}---\nmore: {value}\n")
    assert api.submit() == 2
    assert message in capfd.readouterr().err
    assert api.requests == []
