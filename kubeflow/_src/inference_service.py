"""Describes a KServe InferenceService that runs `tfx-sequences serve` on a pipeline's models."""

import re
from pathlib import PurePosixPath
from typing import Any

from tfx_sequences._src.io.clients import MINIO_ENDPOINT
from tfx_sequences.kubeflow._src.settings import INFERENCE_SERVICE, Resources, Settings

_PORT = 8080
_LONGEST_NAME = 40  # Knative adds "-predictor" and a revision, and names end at 63 characters.


def inference_service(name: str, serving: str, settings: Settings) -> dict[str, Any]:
    """Returns the manifest for the pipeline `name`, which pushes its models to `serving`.

    It has no `storageUri`, since KServe would copy that once, and miss every later version.
    """
    resources, variables = settings.resources_of(INFERENCE_SERVICE), []
    if serving.startswith("minio://"):
        resources = settings.object_store.opened_to(resources)
        variables.append({"name": MINIO_ENDPOINT, "value": settings.object_store.endpoint})
    volumes, mounts = _volumes(resources, serving)
    amounts = _without_empty(
        {"cpu": resources.cpu and f"{resources.cpu:g}", "memory": resources.memory}
    )
    # Kubernetes would replace `$(NAME)` in an argument, and reads `$$` as one `$`.
    arguments = [serving.replace("$", "$$"), f"--name={name}", "--host=0.0.0.0", f"--port={_PORT}"]
    container = {
        "name": "kserve-container",
        "image": settings.image,
        "command": ["tfx-sequences", "serve"],
        "args": arguments,
        "ports": [{"containerPort": _PORT, "protocol": "TCP"}],
        "readinessProbe": {"httpGet": {"path": f"/v1/models/{name}", "port": _PORT}},
        "env": [*variables, *_secret_variables(resources)],
        "volumeMounts": mounts,
        "resources": amounts and {"requests": amounts, "limits": dict(amounts)},
    }
    predictor = {
        "containers": [_without_empty(container)],
        "volumes": volumes,
        "nodeSelector": resources.node_selector,
        "tolerations": [_without_empty(each.model_dump()) for each in resources.tolerations],
    }
    return {
        "apiVersion": "serving.kserve.io/v1beta1",
        "kind": "InferenceService",
        "metadata": {
            "name": re.sub(r"^(?=\d)", "model-", name)[:_LONGEST_NAME].rstrip("-"),
            # The server has no login, so by default it cannot be reached from outside.
            "labels": {"networking.kserve.io/visibility": "cluster-local"},
        },
        "spec": {"predictor": _without_empty(predictor)},
    }


def _secret_variables(resources: Resources) -> list[dict[str, Any]]:
    return [
        {"name": variable, "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}
        for name, secret in resources.secrets.items()
        for variable, key in secret.env.items()
    ]


def _volumes(resources: Resources, serving: str) -> tuple[list[Any], list[Any]]:
    """Returns the volumes and their mounts: the claim that holds the models, and any secrets."""
    sources = [
        (path, {"persistentVolumeClaim": {"claimName": claim, "readOnly": True}})
        for claim, path in resources.volumes.items()
        if PurePosixPath(serving).is_relative_to(path)
    ]
    sources += [
        (secret.mount, {"secret": {"secretName": name}})
        for name, secret in resources.secrets.items()
        if secret.mount
    ]
    volumes = [{"name": f"volume-{n}", **source} for n, (_, source) in enumerate(sources)]
    mounts = [
        {"name": f"volume-{n}", "mountPath": path, "readOnly": True}
        for n, (path, _) in enumerate(sources)
    ]
    return volumes, mounts


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
