"""`tfx-sequences serve` in a process of its own: its delay, and two minutes under load."""

import contextlib
import http.client
import json
import re
import shutil
import subprocess
import time
from concurrent import futures

import numpy as np
import psutil

import tfx_sequences as tfxs
from benchmarks import predicting
from benchmarks.datasets import FLOATS
from benchmarks.measure import memory_of, memory_readings

REQUESTS, PUSHES = 500, 30
CLIENTS, SECONDS = 32, 120
_TIME_LIMIT = 600


@contextlib.contextmanager
def _serving(command, folder):
    """Yields the server's process and its port."""
    words = ["timeout", str(_TIME_LIMIT), *command, "serve", folder, "--name=m", "--port=0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as limit:
        try:
            limit.stdout.readline()
            port = int(re.search(r":(\d+)/", limit.stdout.readline())[1])
            yield psutil.Process(limit.pid).children()[0], port
        finally:
            limit.terminate()


def _client(port, rows):
    """Returns a function that asks about these rows, and gives the version and the predictions."""
    connection = http.client.HTTPConnection("127.0.0.1", port, _TIME_LIMIT)
    body = f'{{"instances": {rows.to_json(orient="records", date_format="iso")}}}'.encode()

    def ask():
        connection.request("POST", "/v1/models/m:predict", body)
        response = connection.getresponse()
        content = json.load(response)
        assert response.status == 200, content
        return response.headers["Model-Version"], content["predictions"]

    return ask


def delays(command, folder):
    """The median milliseconds of a request, and of a warm `Predictor` on the same rows."""
    predicting.export(folder)
    rows, predictor = predicting.rows(predicting.LENGTH), tfxs.Predictor(folder / "model")
    with _serving(command, folder / "model") as (_, port):
        both = _client(port, rows), lambda: predictor.predict(rows)
        seconds = [[_seconds(call) for call in both] for _ in range(REQUESTS)]
    return 1000 * np.median(seconds, axis=0)


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def under_load(command, folder):
    """Each client checks every answer. Version 2 is pushed meanwhile, and then a damaged 3.

    Returns:
        The answers by version, and the server's mean memory in MB in each sixth of the time.
    """
    shutil.rmtree(serving := folder / "serving", ignore_errors=True)
    for version in "12":  # Each has other weights.
        predicting.export(folder / version)
    predictors = {version: tfxs.Predictor(folder / version / "model") for version in "12"}
    shutil.copytree(folder / "1/model", serving / "1")

    def client(number):
        rows = predicting.rows(predicting.LENGTH).assign(id=f"client {number}")
        rows[FLOATS] = np.roll(rows[FLOATS], number, axis=0)
        expected = {v: p.predict(rows).filter(like="prediction") for v, p in predictors.items()}
        return rows, {version: frame.iloc[0].to_dict() for version, frame in expected.items()}

    def work(rows, expected):
        ask, versions = _client(port, rows), []
        while time.monotonic() < end:
            version, (found,) = ask()
            assert (found["id"], found["status"]) == (rows.id[0], "ok")
            assert all(abs(found[name] - value) < 1e-5 for name, value in expected[version].items())
            versions.append(version)
        return versions

    clients = [client(number) for number in range(CLIENTS)]
    with _serving(command, serving) as (server, port), futures.ThreadPoolExecutor(CLIENTS) as pool:
        end = time.monotonic() + SECONDS
        with memory_readings(lambda: memory_of([server])) as readings:
            working = [pool.submit(work, *each) for each in clients]
            time.sleep(SECONDS / 3)
            shutil.copytree(folder / "2/model", serving / "2")
            time.sleep(SECONDS / 3)
            (weights,) = shutil.copytree(folder / "1/model", folder / "3").glob("variables/*.data*")
            weights.write_bytes(weights.read_bytes()[:-100])
            (folder / "3").rename(serving / "3")
            versions = [version for each in working for version in each.result()]
    memory = [round(part.mean() / 1e6) for part in np.array_split(np.array(readings), 6)]
    return {version: versions.count(version) for version in sorted(set(versions))}, memory


def over_many_pushes(command, folder):
    """The server's memory in MB at its start, and after each of `PUSHES` new versions."""
    shutil.rmtree(serving := folder / "serving", ignore_errors=True)
    predicting.export(folder / "1")
    shutil.copytree(folder / "1/model", serving / "0")
    with _serving(command, serving) as (server, port):
        ask, memory = _client(port, predicting.rows(predicting.LENGTH)), []
        for version in map(str, range(PUSHES + 1)):
            if version != "0":
                shutil.copytree(folder / "1/model", serving / version)
            while ask()[0] != version:
                time.sleep(0.1)
            time.sleep(1)  # The old model is freed after the change.
            memory.append(round(memory_of([server]) / 1e6))
    return memory
