"""`serve`: KServe's V1 protocol, bad requests, and versions that are pushed meanwhile."""

import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent import futures
from pathlib import Path

import hypothesis
import numpy as np
import psutil
import pytest
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support.lab import Lab
from tests.support.machines import COMMAND
from tests.support.predicting import Trained, table, values, windows
from tests.support.serving import PREDICT, TIME_LIMIT, ask, instances, serving
from tfx_sequences._src.serving import http_server
from tfx_sequences._src.serving.newest_model import NewestModel

ROWS = table(4)
GOOD = {"instances": instances(ROWS)}
LIMIT = 20_000


def doubled(output, batch):
    return {"prediction": 2 * output}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("served"))
    return [Trained(lab, [windows()], table(), outputs) for outputs in (None, doubled)]


@pytest.fixture(scope="module")
def port(models):
    with serving(models[0].path, LIMIT) as port:
        yield port


def forecasts(answer):
    return [[row["prediction_1"], row["prediction_2"]] for row in answer.content["predictions"]]


def test_it_speaks_kserves_protocol(models, port):
    assert ask(port, path="/").content == {"status": "alive"}
    assert ask(port, path="/v1/models").content == {"models": ["m"]}
    assert ask(port, path="/v1/models/m").content == {"name": "m", "ready": True}
    answer = ask(port, {"instances": GOOD["instances"][:6]})
    expected = values(models[0].predict(ROWS[:6]))[0]
    assert np.float32(forecasts(answer)[0]).tolist() == expected.tolist()
    assert (answer.status, list(answer.content)) == (200, ["predictions"])
    assert answer.content["predictions"][0]["window_end"] == "2024-03-30T15:00:00Z"
    assert answer.content["predictions"][1] == {
        **dict.fromkeys(["window_end", "prediction_1", "prediction_2"]),
        "k": "b",
        "status": "too few rows: 2 of 3",
    }


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b'{"instances": [', "not JSON"),
        (b"\xff\xfe\xfd", "not JSON"),
        (b"[" * 10_000, "not JSON"),
        (b"[]", 'should be {"instances"'),
        ({"inputs": []}, 'should be {"instances"'),
        ({"instances": []}, "no rows"),
        ({"instances": [[1, 2]]}, "row 1 should hold values by column"),
        ({"instances": [{"k": "a"}]}, "no column 't'"),
        ({**GOOD, "parameter": {}}, "Did you mean 'parameters'"),
        ({**GOOD, "parameters": [1]}, "parameters: should be an object"),
        ({**GOOD, "parameters": {"lng": True}}, "parameters: .*Did you mean 'long'"),
        ({**GOOD, "parameters": {"top_k": 0}}, "top_k=0"),
        ({**GOOD, "parameters": {"max_age": "soon"}}, "pass a duration"),
    ],
)
def test_a_malformed_request_gets_a_400_that_names_the_cause(port, body, cause):
    answer = ask(port, body)
    assert (answer.status, bool(re.search(cause, answer.content["error"]))) == (400, True), answer


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("kv"), inner, max_size=2),
    max_leaves=4,
)


@hypothesis.given(
    st.dictionaries(st.tuples(st.integers(0, 7), st.sampled_from("ktvu")), JSON, max_size=3),
    st.dictionaries(
        st.sampled_from(["top_k", "max_age", "now", "long", "others"]), JSON, max_size=2
    ),
)
def test_no_json_makes_the_server_fail(port, cells, parameters):
    rows = instances(ROWS)
    for (row, name), value in cells.items():
        rows[row][name] = value
    for body in ({"instances": rows}, {**GOOD, "parameters": parameters}):
        assert ask(port, body).status in (200, 400)


def test_a_request_cannot_name_a_file_or_a_model(models, port, tmp_path):
    ROWS.to_csv(file := tmp_path / "rows.csv", index=False)
    for body, cause in [
        ({"instances": str(file)}, "instances should be a list of rows"),
        ({"instances": [str(file)]}, "row 1 should hold values by column"),
        ({**GOOD, "parameters": {"others": [str(file)]}}, "each of others should be a list"),
        ({**GOOD, "parameters": {"others": str(file)}}, "others should be a list"),
        ({**GOOD, "parameters": {"model_dir": models[1].path}}, "no option 'model_dir'"),
    ]:
        assert cause in ask(port, body).content["error"]
    name = Path(models[1].path).name
    for path in (f"/v1/models/{name}:predict", f"/v1/models/..%2F{name}:predict", "/rows.csv"):
        assert ask(port, GOOD, path).status == 404
    assert (ask(port, path="/v1/models/n").status, ask(port).status) == (404, 405)


def test_a_body_past_the_limit_gets_a_413_before_it_is_sent(port):
    with socket.create_connection(("127.0.0.1", port), TIME_LIMIT) as server:
        head = f"POST {PREDICT} HTTP/1.1\r\nHost: a\r\nContent-Length: {10**10}\r\n\r\n"
        server.sendall(head.encode())
        assert server.recv(12) == b"HTTP/1.1 413"
    padded = json.dumps(GOOD).encode().ljust(LIMIT)
    assert ask(port, padded).status == 200
    for body, headers in [
        (iter([padded, b" "]), {}),
        (gzip.compress(padded + b" "), {"Content-Encoding": "gzip"}),
    ]:
        answer = ask(port, body, headers=headers)
        assert (answer.status, "20,000 bytes" in answer.content["error"]) == (413, True)


def test_so_does_a_response_past_its_limit(port, monkeypatch):
    monkeypatch.setattr(http_server, "MOST_VALUES", 4)
    assert ask(port, GOOD).status == 200
    answer = ask(port, {**GOOD, "parameters": {"all_windows": True}})
    assert (answer.status, "BulkPredictor" in answer.content["error"]) == (413, True)


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-20])


@pytest.mark.parametrize(
    "file",
    ["saved_model.pb", "variables/variables.data-00000-of-00001", "assets.extra/recipe.json"],
)
def test_a_damaged_version_waits_until_it_is_whole(models, tmp_path, caplog, file):
    shutil.copytree(models[0].path, tmp_path / "9")
    newest = NewestModel(str(tmp_path))
    cut_off(shutil.copytree(models[1].path, tmp_path / "10") / file)
    assert (newest.refresh(), newest.refresh(), newest.current.name) == (False, False, "9")
    assert caplog.text.count("10 could not be loaded") == 1
    assert NewestModel(str(tmp_path)).current.name == "9"
    shutil.copy(Path(models[1].path, file), tmp_path / "10" / file)
    assert (newest.refresh(), newest.refresh(), newest.current.name) == (True, False, "10")

    cut_off(tmp_path / "10" / file)  # What is loaded stays sound.
    assert (newest.refresh(), newest.current.name) == (False, "10")
    shutil.rmtree(tmp_path / "10")
    (tmp_path / "10").mkdir()
    assert (newest.refresh(), newest.current.name) == (True, "9")
    shutil.rmtree(tmp_path / "9")
    assert (newest.refresh(), newest.current.name) == (False, "9")
    with pytest.raises(tfxs.DataError, match="holds no SavedModel"):
        NewestModel(str(tmp_path))


def test_each_client_gets_its_own_answer_while_versions_are_pushed(models, tmp_path, monkeypatch):
    monkeypatch.setattr(http_server, "_POLL_SECONDS", 0.05)
    shutil.copytree(models[0].path, tmp_path / "1")
    done = threading.Event()

    def client(number):
        rows, versions = table(4, [f"k{number}"]).assign(u=np.arange(4) + number), []
        expected = {str(n + 1): values(model.predict(rows)) for n, model in enumerate(models)}
        started.wait(TIME_LIMIT)
        while not done.is_set() or versions[-1] != "2":
            answer = ask(port, {"instances": instances(rows)})
            assert answer.content["predictions"][0]["k"] == f"k{number}"
            np.testing.assert_allclose(forecasts(answer), expected[answer.version], rtol=1e-6)
            versions.append(answer.version)
            served[answer.version].set()
        return versions

    started, served = threading.Barrier(4), {"1": threading.Event(), "2": threading.Event()}
    with serving(tmp_path) as port, futures.ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, number) for number in range(4)]
        try:
            assert served["1"].wait(TIME_LIMIT)
            cut_off(shutil.copytree(models[0].path, tmp_path / ".3") / "saved_model.pb")
            (tmp_path / ".3").rename(tmp_path / "3")
            shutil.copytree(models[1].path, tmp_path / "2")
            assert served["2"].wait(TIME_LIMIT)
        finally:
            done.set()
    assert all(client.result() == sorted(client.result()) for client in clients)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--name=a/b"], "--name should have only"),
        (["--name=m", "--port=70000"], "--port should"),
        (["--name=m", "--host="], "--host should"),
        (["--name=m"], "holds no SavedModel"),
    ],
)
def test_the_command_names_a_mistake(cli, flags, message, monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    assert message in cli("serve", ".", *flags, status=2)


@pytest.mark.extended
def test_the_command_listens_on_loopback_and_finishes_its_requests_after_sigterm(models):
    command = [COMMAND, "serve", models[0].path, "--name=m", "--port=0"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **streams) as server:
        (limit := threading.Timer(TIME_LIMIT, server.kill)).start()
        try:
            assert server.stdout.readline() == f"Serving {models[0].path}\n"
            port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
            listening = psutil.Process(server.pid).net_connections()
            assert [tuple(each.laddr) for each in listening] == [("127.0.0.1", port)]
            taken = subprocess.run([*command, f"--port={port}"], timeout=TIME_LIMIT, **streams)
            assert (taken.returncode, "cannot listen" in taken.stderr) == (2, True)

            def slow_body():
                yield (body := json.dumps(GOOD).encode())[:10]
                time.sleep(0.5)
                os.kill(server.pid, signal.SIGTERM)
                time.sleep(0.5)
                yield body[10:]

            assert ask(port, slow_body()).status == 200
            assert (server.wait(TIME_LIMIT), server.stderr.read()) == (0, "")
        finally:
            limit.cancel()
            server.kill()


@pytest.mark.extended
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_further_signals_do_not_kill_the_command_while_it_exits(models, number):
    command = [COMMAND, "serve", models[0].path, "--name=m", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        (limit := threading.Timer(TIME_LIMIT, server.kill)).start()
        server.stdout.readline()
        while server.poll() is None:
            server.send_signal(number)
            time.sleep(0.005)
        limit.cancel()
    assert server.returncode == 0
