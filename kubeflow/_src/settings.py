"""What a pipeline is compiled for: the backend, each node's resources, and the storage."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from tfx_sequences._src.errors import OptionError, quoted
from tfx_sequences._src.io import object_store
from tfx_sequences._src.io.clients import MINIO_ACCESS_KEY, MINIO_SECRET_KEY
from tfx_sequences._src.io.filesystem import is_local
from tfx_sequences._src.options.base import Count, Name, Number, Options

EVERY_NODE = "*"
INFERENCE_SERVICE = "InferenceService"  # It has an entry in `nodes`, although it is no node.
DEFAULT_GPUS = {"kfp": "nvidia.com/gpu", "vertex": "NVIDIA_TESLA_T4"}

_AN_HOUR = 3600
_A_YEAR = 365 * 24 * _AN_HOUR


def _volume_name(name: str) -> str:
    """KFP names a pod's volume after its claim or secret, so a dot will not do either."""
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name):
        raise ValueError(
            "should have at most 63 small letters, digits and hyphens, and no hyphen at either end"
        )
    return name


MountPath = Annotated[str, Field(pattern="^/")]
Claim = Annotated[str, AfterValidator(_volume_name)]
Memory = Annotated[str, BeforeValidator(str), Field(pattern=r"^\d+(\.\d+)?[MGT]i?$")]


class Toleration(Options):
    """A Kubernetes toleration, which lets a pod run on a tainted machine."""

    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


class Secret(Options):
    """A Kubernetes secret. It appears as files under `mount`, and `env` maps variables to keys."""

    mount: MountPath | None = None
    env: dict[Name, Name] = Field(default_factory=dict)


class Resources(Options):
    """The resources of a node's pod.

    Attributes:
        cpu: The number of cores.
        memory: A quantity such as `"8Gi"` or `"500M"`.
        volumes: Where to mount each PersistentVolumeClaim, by the claim's name.
        retries: How often to start the node again if it fails or is pre-empted.
    """

    cpu: Annotated[Number, Field(gt=0)] | None = None
    memory: Memory | None = None
    node_selector: dict[Name, str] = Field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    volumes: dict[Claim, MountPath] = Field(default_factory=dict)
    secrets: dict[Name, Secret] = Field(default_factory=dict)
    retries: Count | None = None

    @field_validator("secrets")
    @classmethod
    def _mountable(cls, secrets: dict[str, Secret]) -> dict[str, Secret]:
        for name, secret in secrets.items():
            for part in [name] if secret.mount else name.split("."):
                _volume_name(part)
        return secrets

    def merged(self, own: "Resources") -> "Resources":
        """Returns these resources with a node's own. Numbers are replaced, and collections add."""
        values = {name: getattr(self, name) for name in self.model_fields_set}
        for name in own.model_fields_set:
            common, value = getattr(self, name), getattr(own, name)
            if isinstance(value, dict):
                value = {**common, **value}
            values[name] = common + value if isinstance(value, tuple) else value
        return Resources(**values)

    def limits(self, backend: str) -> dict[str, Any]:
        """Returns the numeric fields of a container, which every version of KFP understands."""
        amounts: dict[str, Any] = {
            "cpu": self.cpu,
            "memory": self.memory and _gigabytes(self.memory),
        }
        kinds = ("Limit", "Request") if backend == "kfp" else ("Limit",)
        return {name + kind: amount for name, amount in amounts.items() if amount for kind in kinds}

    def retry_policy(self, backend: str) -> dict[str, Any]:
        """Returns a task's `retryPolicy`."""
        return {
            "maxRetryCount": self.retries,
            "backoffDuration": "10s",
            "backoffFactor": 2,
            # On Vertex this caps a pause. To Argo it is a deadline for all attempts.
            "backoffMaxDuration": f"{_A_YEAR if backend == 'kfp' else _AN_HOUR}s",
        }

    def kubernetes_config(self) -> dict[str, Any]:
        """Returns a `KubernetesExecutorConfig`, with only fields that every KFP 2 reads."""
        secrets = self.secrets.items()
        for name, secret in secrets:
            if secret.mount and name in self.volumes:
                raise OptionError(
                    f"a claim and a mounted secret are both called {name!r}, and KFP would give a "
                    "pod two volumes of that name. Rename one, or pass the secret by env."
                )
        mounts = [*self.volumes.values(), *(s.mount for _, s in secrets if s.mount)]
        for path in mounts:
            if mounts.count(path) > 1:
                raise OptionError(
                    f"two volumes or secrets are mounted at {path!r}, and Kubernetes would refuse "
                    "the pod. Give one another path in nodes. A config's kubeflow.claim is "
                    "mounted too."
                )
        config: dict[str, Any] = {
            "nodeSelector": self.node_selector and {"labels": self.node_selector},
            "tolerations": [toleration.model_dump() for toleration in self.tolerations],
            "pvcMount": [{"constant": c, "mountPath": at} for c, at in self.volumes.items()],
            "secretAsVolume": [
                {"secretName": n, "mountPath": s.mount} for n, s in secrets if s.mount
            ],
            "secretAsEnv": [
                {
                    "secretName": n,
                    "keyToEnv": [{"envVar": v, "secretKey": k} for v, k in s.env.items()],
                }
                for n, s in secrets
                if s.env
            ],
        }
        return {name: value for name, value in config.items() if value}


def _gigabytes(quantity: str) -> float:
    number, unit, binary = re.split("([MGT])", quantity)
    return float(number) * (1024 if binary else 1000) ** (2 + "MGT".index(unit)) / 1e9


class ObjectStore(Options):
    """The store that `minio://` refers to. The defaults are those of KFP from 2.15 on.

    Attributes:
        secret: The Kubernetes secret whose entries `access_key` and `secret_key` hold the keys.
    """

    endpoint: Annotated[str, Field(pattern="^https?://.")] = "http://seaweedfs.kubeflow:9000"
    secret: Name = "mlpipeline-minio-artifact"
    access_key: Name = "accesskey"
    secret_key: Name = "secretkey"

    def opened_to(self, resources: Resources) -> Resources:
        """Adds the store's keys to a pod's resources, in the variables that `minio://` reads."""
        own = resources.secrets.get(self.secret, Secret())
        keys = {MINIO_ACCESS_KEY: self.access_key, MINIO_SECRET_KEY: self.secret_key}
        secret = Secret(mount=own.mount, env={**keys, **own.env})
        return resources.merged(Resources(secrets={self.secret: secret}))


class Cluster(Options):
    """The `kubeflow` section of a config."""

    data: Name | None = None
    storage: Name | None = None
    claim: Claim | None = "tfx-sequences-data"
    object_store: ObjectStore = ObjectStore()
    gpu_type: Name | None = None
    beam_args: tuple[str, ...] | None = None
    nodes: dict[Name, Resources] = Field(default_factory=dict)


class Settings(Options):
    """The checked arguments of `KubeflowDagRunnerConfig`."""

    backend: Literal["kfp", "vertex"] = "kfp"
    image: Name
    gpus: Count = 0
    gpu_type: Name | None = None
    nodes: dict[Name, Resources] = Field(default_factory=dict)
    modules: tuple[Path, ...] = ()
    object_store: ObjectStore = ObjectStore()

    @model_validator(mode="after")
    def _check_backend(self) -> "Settings":
        if self.gpu_type and ("/" in self.gpu_type) != (self.backend == "kfp"):
            example = DEFAULT_GPUS[self.backend]
            raise OptionError(f"gpu_type for {self.backend} is a name such as {example!r}.")
        for node, resources in self.nodes.items():
            if self.backend == "vertex" and resources.kubernetes_config():
                raise OptionError(
                    f"nodes.{node}: Vertex has no selectors, tolerations, volumes or secrets."
                )
        return self

    def resources_of(self, node: str) -> Resources:
        """Returns the resources for every node, merged with this node's own."""
        return self.nodes.get(EVERY_NODE, Resources()).merged(self.nodes.get(node, Resources()))


_VOLUME = "/data"
_STOCK_BUCKET = "minio://mlpipeline/tfx-sequences"


class Deployment:
    """Completes the `kubeflow` section for the pipeline `name`, whose data is at `input_base`.

    Attributes:
        folder: The folder for the pipeline's models and checkpoints, if there is any storage.
        data, joined: The locations from which the pods read the data, and each join's table.
    """

    def __init__(
        self, cluster: Cluster, backend: str, name: str, input_base: str, joined: Sequence[str] = ()
    ) -> None:
        self._cluster, self._backend = cluster, backend
        self._storage = cluster.storage or self._default_storage(
            cluster.data or input_base, *joined
        )
        if self._storage:
            _check_storage(self._storage)
        self.folder = self._storage and f"{self._storage.rstrip('/')}/{name}"
        self.data = cluster.data or self._for_pods(input_base, "input", "kubeflow.data")
        self.joined = [
            self._for_pods(path, f"join_{number}", f"the input_base of join {number}")
            for number, path in enumerate(joined, start=1)
        ]

    def _for_pods(self, path: str, folder: str, option: str) -> str:
        """Returns a URI as it is, and for a local path the folder that its files are to go to."""
        if not is_local(path):
            return path
        if not self.folder:
            raise OptionError(
                f"the pods cannot see this machine's files. Set {option} to the data's URI."
            )
        return f"{self.folder}/{folder}"

    def settings(self, image: str, gpus: int, has_refitter: bool = False) -> Settings:
        """Returns the compiler's settings, with the claim mounted if the storage is a path."""
        cluster, nodes = self._cluster, {"Trainer": Resources(retries=2)}
        if self._backend == "kfp" and cluster.claim and self._storage.startswith("/"):
            nodes[EVERY_NODE] = Resources(volumes={cluster.claim: self._storage})
        for node, own in cluster.nodes.items():
            nodes[node] = nodes.get(node, Resources()).merged(own)
        if has_refitter:  # It does the Trainer's work again.
            nodes["Refitter"] = nodes["Trainer"].merged(nodes.get("Refitter", Resources()))
        given = {"image": image, "backend": self._backend, "gpus": gpus, "nodes": nodes}
        return Settings.parse(
            {**given, "gpu_type": cluster.gpu_type, "object_store": cluster.object_store}
        )

    def _default_storage(self, *data: str) -> str:
        """Chooses KFP's own bucket unless the data needs a volume, or a claim has been named."""
        if self._backend != "kfp" or not self._cluster.claim:
            return ""
        needs_volume = not all(
            d.startswith("package://") or object_store.is_remote(d) for d in data
        )
        names_claim = "claim" in self._cluster.model_fields_set
        return _VOLUME if needs_volume or names_claim else _STOCK_BUCKET


def lacks_volume(settings: Settings, node: str, path: str) -> bool:
    """Returns whether a path is local to the node's pod, so that what is written there is lost."""
    if not path.startswith("/"):
        return False
    if settings.backend == "vertex":
        return not path.startswith("/gcs/")  # Vertex mounts buckets there.
    mounts = settings.resources_of(node).volumes.values()
    return not any(PurePosixPath(path).is_relative_to(mount) for mount in mounts)


def _check_storage(storage: str) -> None:
    """Refuses what would be a folder inside each pod, and vanish with the model in it."""
    if not re.match(r"(/|[a-z][a-z0-9]*:///?)[^/]", storage):
        raise OptionError(
            f"kubeflow.storage={quoted(storage)} should be an absolute folder, such as "
            f"{_VOLUME}, or a bucket's URI, such as {_STOCK_BUCKET} or gs://bucket/folder."
        )
