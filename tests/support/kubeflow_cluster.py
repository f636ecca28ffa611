"""Runs a compiled file as KFP's API server, driver and launcher would, without a cluster.

Each task's own command runs in its own process, in an empty folder that stands for its pod. The
behaviour follows `backend/src` of kubeflow/pipelines 2.17; comments name the files.
"""

import graphlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import yaml
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2 as protos

from tests.support.forking import TIME_LIMIT, Forked


class Rejected(Exception):
    """KFP would not start this file."""


class TaskFailed(Exception):
    pass


def load(path):
    """The spec and the Kubernetes settings, once the official protos have accepted them."""
    spec, *rest = yaml.safe_load_all(Path(path).read_text())
    json_format.ParseDict(spec, protos.PipelineSpec())
    json_format.ParseDict(spec["deploymentSpec"], protos.PipelineDeploymentConfig())
    platform = rest[0] if rest else {}
    json_format.ParseDict(platform, protos.PlatformSpec())
    return spec, platform and platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]


def stored(value):
    """A property after a trip through ML Metadata (converter.go)."""
    if isinstance(value, list | dict):
        return {"list" if isinstance(value, list) else "struct": value}
    if value is None:
        raise TaskFailed("unknown/unsupported value type")
    return value if isinstance(value, str) else float(value)


class Cluster:
    """A pod sees a volume or a secret only where its spec asks for it.

    Attributes:
        volumes: a folder for each claim.
        secrets: the entries of each secret.
        unforked: the tasks that start a new Python. The others fork from one that has imported TFX.
        ran: the tasks of the last run that did not come from the cache.
        logs: what each task printed when it last ran.
    """

    def __init__(self, folder, volumes=None, secrets=None, unforked=()):
        self.folder, self.volumes, self.secrets = Path(folder), volumes or {}, secrets or {}
        self.unforked = unforked
        self.bucket = self.folder / "bucket"
        self.artifacts, self.parameters, self.ran, self.logs = {}, {}, [], {}
        self._ids, self._cache = itertools.count(1), {}

    def path(self, task, key):
        return self.bucket / self.artifacts[task, key]["uri"].removeprefix("minio://")

    def run(self, file, until=None, only=None, **values):
        """Runs the file with these run parameters.

        Args:
            until: runs only this task and what it needs.
            only: runs only these tasks, on the artifacts that earlier runs have made.
        """
        spec, self._pods = load(file)
        self._spec, tasks = spec, spec["root"]["dag"]["tasks"]
        if spec.get("schemaVersion") != "2.1.0":  # v2_template.go
            raise Rejected("KFP only supports schema version 2.1.0")
        self._values, self.ran = {}, []
        for name, declared in (
            spec["root"].get("inputDefinitions", {}).get("parameters", {}).items()
        ):
            if name not in values and "defaultValue" not in declared:
                raise Rejected(f"parameter {name} has no value")
            self._values[name] = values.get(name, declared.get("defaultValue"))

        needs = {}
        for name, task in tasks.items():
            if not re.fullmatch(r"[a-zA-Z][-a-zA-Z0-9]*", name):  # Argo's rule; argocompiler/dag.go
                raise Rejected(f"invalid task name {name}")
            producers = re.findall(r'"producerTask": "(.*?)"', json.dumps(task))
            needs[name] = {*task.get("dependentTasks", ()), *producers}
            if not needs[name] <= tasks.keys():
                raise Rejected(f"unknown producer task in {needs[name]}")
        wanted = _with_upstream(until, needs) if until else only or tasks
        for name in graphlib.TopologicalSorter(needs).static_order():
            if name in wanted:
                self._run_task(name, tasks[name])

    def _run_task(self, name, task):
        label = self._spec["components"][task["componentRef"]["name"]]["executorLabel"]
        executors = self._spec["deploymentSpec"]["executors"]
        if "container" not in executors[label] or "triggerPolicy" in task:
            raise NotImplementedError("this harness runs unconditional containers only")
        container = executors[label]["container"]  # Its `lifecycle` is never read.
        # Of all components with an equal container, argo.go keeps one.
        components = self._spec["components"].values()
        component = next(c for c in components if executors[c["executorLabel"]] == executors[label])
        pod = self.folder / "pods" / name
        given = self._executor_input(name, task, component, pod)

        # cache.go: input artifacts count by their id, so what follows an uncached task runs too.
        key = json.dumps([given["inputs"], component.get("outputDefinitions"), container])
        if key not in self._cache or not task.get("cachingOptions", {}).get("enableCache"):
            self.ran.append(name)
            self._run_pod(name, container, (self._pods or {}).get(label, {}), given, pod)
            self._cache[key] = [
                {k: value for k, value in made.items() if k[0] == name}
                for made in (self.artifacts, self.parameters)
            ]
        self.artifacts.update(self._cache[key][0])
        self.parameters.update(self._cache[key][1])

    def _run_pod(self, name, container, settings, given, pod):
        for artifacts in given["inputs"]["artifacts"].values():
            self._download(artifacts["artifacts"][0]["uri"], pod)
        Path(given["outputs"]["outputFile"]).parent.mkdir(parents=True)
        environment = self._environment(container, settings, pod)
        words = [_filled(w, given, environment) for w in container["command"] + container["args"]]
        links = {
            Path(m["mountPath"]): self.volumes[m["constant"]] for m in settings.get("pvcMount", ())
        }
        try:
            for link, volume in links.items():
                link.symlink_to(volume)
            status = self._execute(name, words, pod, environment)
        finally:
            for link in links:
                link.unlink()
        self.logs[name] = pod.with_suffix(".log").read_text()
        try:
            if status:
                raise TaskFailed(f"{name}: {self.logs[name][-3000:]}")
            self._publish(name, given["outputs"], pod)
        finally:
            shutil.rmtree(pod)

    def _execute(self, name, command, pod, environment):
        log = pod.with_suffix(".log")
        if name not in self.unforked:
            return Forked(command, pod, environment, log).wait()
        with log.open("w") as file:
            streams = {"stdout": file, "stderr": file}
            return subprocess.call(command, cwd=pod, env=environment, timeout=TIME_LIMIT, **streams)

    def _environment(self, container, settings, pod):
        ours = ("PYTHONPATH", "TFX_SEQUENCES_")
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(ours)},
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "TMPDIR": str(pod),
            **{variable["name"]: variable["value"] for variable in container.get("env", ())},
            **{
                entry["envVar"]: self.secrets[secret["secretName"]][entry["secretKey"]]
                for secret in settings.get("secretAsEnv", ())
                for entry in secret["keyToEnv"]
            },
        }

    def _executor_input(self, name, task, component, pod):
        """driver.go and resolve.go."""
        inputs, values = task.get("inputs", {}), {}
        for key, source in inputs.get("parameters", {}).items():
            if "runtimeValue" in source:
                value = source["runtimeValue"]["constant"]
            elif made := source.get("taskOutputParameter"):
                value = self.parameters[made["producerTask"], made["outputParameterKey"]]
            else:
                value = self._values[source["componentInputParameter"]]
            values[key] = float(value) if type(value) is int else value
        made = {
            key: source["taskOutputArtifact"] for key, source in inputs.get("artifacts", {}).items()
        }
        artifacts = {
            k: self.artifacts[m["producerTask"], m["outputArtifactKey"]] for k, m in made.items()
        }
        if len({artifact["name"] for artifact in artifacts.values()}) < len(artifacts):
            raise TaskFailed("ML Metadata takes one input event for each artifact")  # client.go

        root, declared = (
            f"minio://mlpipeline/v2/run/{name}/{uuid.uuid4()}",
            component.get("outputDefinitions", {}),
        )
        logs = {"executor-logs": {"artifactType": {"schemaTitle": "system.Artifact"}}}
        outputs = {
            key: {
                "name": key,
                "uri": f"{root}/{key}",
                "type": d["artifactType"],
                "metadata": d.get("metadata", {}),
            }
            for key, d in {**declared.get("artifacts", {}), **logs}.items()
        }
        given = {
            "inputs": {
                "parameterValues": values,
                "artifacts": {k: {"artifacts": [a]} for k, a in artifacts.items()},
            },
            "outputs": {
                "artifacts": {key: {"artifacts": [artifact]} for key, artifact in outputs.items()},
                "parameters": {
                    k: {"outputFile": f"{pod}/outputs/{k}"} for k in declared.get("parameters", ())
                },
                "outputFile": f"{self._local(root, pod)}/output_metadata.json",
            },
        }
        json_format.ParseDict(given, protos.ExecutorInput())
        return given

    @staticmethod
    def _local(uri, pod):
        if not uri.startswith("minio://"):
            raise TaskFailed(f"failed to generate local path for URI {uri}")
        return pod / "minio" / uri.removeprefix("minio://")

    def _download(self, uri, pod):
        """object_store.go lists by prefix. Some versions refuse what falls outside the folder."""
        prefix = self.bucket / uri.removeprefix("minio://")
        for file in self.bucket.rglob("*"):
            if file.is_file() and str(file).startswith(str(prefix)):
                if not file.is_relative_to(prefix):
                    raise TaskFailed(f"path traversal detected: {file}")
                _copy(file, pod / "minio" / file.relative_to(self.bucket))

    def _publish(self, name, outputs, pod):
        """launcher_v2.go adopts the URIs and metadata that the task reports, then uploads."""
        file = Path(outputs["outputFile"])
        reported = json.loads(file.read_text()) if file.exists() else {}
        json_format.ParseDict(reported, protos.ExecutorOutput())
        for key in outputs["parameters"]:
            self.parameters[name, key] = reported["parameterValues"][key]
        for key, listed in outputs["artifacts"].items():
            (artifact,), (own,) = (
                listed["artifacts"],
                reported.get("artifacts", {}).get(key, {"artifacts": [{}]})["artifacts"],
            )
            uri = own.get("uri") or artifact["uri"]
            local = self._local(uri, pod)
            for path in filter(Path.is_file, [local, *local.rglob("*")]):
                _copy(path, self.bucket / path.relative_to(pod / "minio"))
            metadata = {"display_name": key, **artifact["metadata"], **own.get("metadata", {})}
            self.artifacts[name, key] = {
                "name": str(next(self._ids)),
                "uri": uri,
                "type": {"instanceSchema": ""},  # metadata/client.go
                "metadata": {k: stored(value) for k, value in metadata.items()},
            }


def _with_upstream(task, needs):
    return {task}.union(*(_with_upstream(other, needs) for other in needs[task]))


def _filled(word, given, environment):
    """An argument after Kubernetes and then launcher_v2.go have replaced its placeholders."""
    word = word.replace("{{$}}", json.dumps(given))
    word = re.sub(r"\$\((\w+)\)", lambda found: environment.get(found[1], found[0]), word)
    word = word.replace("$$", "$")
    for name, value in given["inputs"]["parameterValues"].items():
        word = word.replace(f"{{{{$.inputs.parameters['{name}']}}}}", str(value))
    return word


def _copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
