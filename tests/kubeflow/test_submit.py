"""`submit`, with the real client, against a stand-in for the Pipelines API on loopback."""

import http.server
import json
import threading

import pytest

from tests.kubeflow.harness import load
from tfx_sequences.pipeline._src.cli import main


class Api(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.split("?")[0].removeprefix("/apis/v2beta1/")
        run = {"run_id": "r1", "state": self.server.state}
        self.reply({"healthz": {"multi_user": False}, "experiments": {}, "runs/r1": run}[name])

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posted[self.path.rpartition("/")[2]] = body, self.headers["Authorization"]
        self.reply({"experiment_id": "e1", "run_id": "r1"}, self.server.status)

    def reply(self, content, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled") / "rain.yaml"
    assert (
        main(["compile", "--example=rain", "--backend=kfp", "--image=ours", f"--output={path}"])
        == 0
    )
    return path


@pytest.fixture
def api(file):
    with http.server.HTTPServer(("127.0.0.1", 0), Api) as server:
        server.posted, server.state, server.status = {}, "SUCCEEDED", 200
        host = f"--host=http://127.0.0.1:{server.server_port}"
        server.submit = lambda *more: main(["submit", str(file), host, *more])
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_spec_and_typed_parameters_are_sent(api, file, monkeypatch):
    monkeypatch.setenv("KFP_TOKEN", "secret")
    assert (
        api.submit("--param=steps=5", "--param=data=/data/a=b", "--pipeline-root=minio://b/r") == 0
    )
    run, authorization = api.posted["runs"]
    assert run["runtime_config"] == {
        "parameters": {"steps": 5, "data": "/data/a=b"},
        "pipeline_root": "minio://b/r",
    }
    assert (run["experiment_id"], authorization) == ("e1", "Bearer secret")
    spec, pods = load(file)
    assert run["pipeline_spec"]["pipeline_spec"]["deploymentSpec"] == spec["deploymentSpec"]
    assert (
        run["pipeline_spec"]["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"][
            "executors"
        ]
        == pods
    )


@pytest.mark.parametrize(("state", "status"), [("SUCCEEDED", 0), ("FAILED", 1), ("CANCELED", 1)])
def test_waiting_gives_the_runs_result(api, capfd, state, status):
    api.state = state
    assert api.submit("--wait", "--timeout=20") == status
    assert f"ended as {state}" in capfd.readouterr().out


def test_a_mistake_or_a_refusal_is_one_message(api, capfd):
    assert api.submit("--param=step=5") == api.submit("--param=steps=many") == 2
    assert api.posted == {}
    api.status = 403
    assert api.submit() == 2
    errors = capfd.readouterr().err
    assert [
        "Did you mean 'steps'" in errors,
        "should be int" in errors,
        "answered 403" in errors,
    ] == [True] * 3
