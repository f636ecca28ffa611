"""A node's resources, in the two places where a compiled file holds them."""

import re
from typing import Any

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.io.stores.s3 import MINIO_ACCESS_KEY, MINIO_SECRET_KEY
from tfx_sequences.kubeflow._src.resources import ObjectStore, Resources, Secret

DEFAULT_GPUS = {"kfp": "nvidia.com/gpu", "vertex": "NVIDIA_TESLA_T4"}
_AN_HOUR = 3600
_A_YEAR = 365 * 24 * _AN_HOUR


def merged(everywhere: Resources, own: Resources) -> Resources:
    """A node's own settings replace the common numbers, and add to the common collections."""
    values = {name: getattr(everywhere, name) for name in everywhere.model_fields_set}
    for name in own.model_fields_set:
        value = getattr(own, name)
        if isinstance(value, dict):
            value = {**getattr(everywhere, name), **value}
        values[name] = getattr(everywhere, name) + value if isinstance(value, tuple) else value
    return Resources(**values)


def limits(resources: Resources, backend: str) -> dict[str, Any]:
    """The numeric fields, which every version of the protos and of KFP understands."""
    amounts: dict[str, Any] = {
        "cpu": resources.cpu,
        "memory": resources.memory and _gigabytes(resources.memory),
    }
    kinds = ("Limit", "Request") if backend == "kfp" else ("Limit",)
    return {name + kind: amount for name, amount in amounts.items() if amount for kind in kinds}


def retry_policy(resources: Resources, backend: str) -> dict[str, Any]:
    """On Vertex `backoffMaxDuration` caps a pause. To Argo it is a deadline for all attempts."""
    return {
        "maxRetryCount": resources.retries,
        "backoffDuration": "10s",
        "backoffFactor": 2,
        "backoffMaxDuration": f"{_A_YEAR if backend == 'kfp' else _AN_HOUR}s",
    }


def with_store_keys(resources: Resources, store: ObjectStore) -> Resources:
    """Adds the variables through which `minio://` is reached."""
    own = resources.secrets.get(store.secret, Secret())
    keys = {MINIO_ACCESS_KEY: store.access_key, MINIO_SECRET_KEY: store.secret_key}
    secret = Secret(mount=own.mount, env={**keys, **own.env})
    return merged(resources, Resources(secrets={store.secret: secret}))


def _gigabytes(quantity: str) -> float:
    number, unit, binary = re.split("([MGT])", quantity)
    return float(number) * (1024 if binary else 1000) ** (2 + "MGT".index(unit)) / 1e9


def kubernetes_config(resources: Resources) -> dict[str, Any]:
    """A `KubernetesExecutorConfig`, in the fields that KFP has read from the start."""
    secrets = resources.secrets.items()
    for name, secret in secrets:
        if secret.mount and name in resources.volumes:
            raise OptionError(
                f"a claim and a mounted secret are both called {name!r}, and KFP would give a pod "
                "two volumes of that name. Rename one, or pass the secret by env."
            )
    mounts = [*resources.volumes.values(), *(s.mount for _, s in secrets if s.mount)]
    for path in mounts:
        if mounts.count(path) > 1:
            raise OptionError(
                f"two volumes or secrets are mounted at {path!r}, and Kubernetes would refuse the "
                "pod. Give one another path in nodes. A config's kubeflow.claim is mounted too."
            )
    config: dict[str, Any] = {
        "nodeSelector": resources.node_selector and {"labels": resources.node_selector},
        "tolerations": [toleration.model_dump() for toleration in resources.tolerations],
        "pvcMount": [{"constant": c, "mountPath": at} for c, at in resources.volumes.items()],
        "secretAsVolume": [{"secretName": n, "mountPath": s.mount} for n, s in secrets if s.mount],
        "secretAsEnv": [
            {"secretName": n, "keyToEnv": [{"envVar": v, "secretKey": k} for v, k in s.env.items()]}
            for n, s in secrets
            if s.env
        ],
    }
    return {name: value for name, value in config.items() if value}
