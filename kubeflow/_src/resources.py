"""What a node asks of a cluster."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from tfx_sequences._src.options.base import Count, Name, Number, Options

MountPath = Annotated[str, Field(pattern="^/")]


class Toleration(Options):
    """As in Kubernetes."""

    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""


class Secret(Options):
    """A Kubernetes secret, as files under `mount`, or as variables: `env` maps them to keys."""

    mount: MountPath | None = None
    env: dict[Name, Name] = Field(default_factory=dict)


class Resources(Options):
    """What a node's pod gets.

    Attributes:
        cpu: cores.
        memory: such as `"8Gi"` or `"500M"`.
        volumes: where to mount each PersistentVolumeClaim, by the claim's name.
        retries: how often to start the node again if it fails or is pre-empted.
    """

    cpu: Annotated[Number, Field(gt=0)] | None = None
    memory: Annotated[str, BeforeValidator(str), Field(pattern=r"^\d+(\.\d+)?[MGT]i?$")] | None = (
        None
    )
    node_selector: dict[Name, str] = Field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    volumes: dict[Name, MountPath] = Field(default_factory=dict)
    secrets: dict[Name, Secret] = Field(default_factory=dict)
    retries: Count | None = None


class ObjectStore(Options):
    """Where `minio://` leads. The defaults are those of a stock KFP 2.17.

    Attributes:
        secret: the Kubernetes secret whose entries `access_key` and `secret_key` hold the keys.
    """

    endpoint: Annotated[str, Field(pattern="^https?://.")] = "http://seaweedfs.kubeflow:9000"
    secret: Name = "mlpipeline-minio-artifact"
    access_key: Name = "accesskey"
    secret_key: Name = "secretkey"


class Cluster(Options):
    """The `kubeflow` section of a config."""

    data: Name | None = None
    storage: Name | None = None
    claim: Name | None = "tfx-sequences-data"
    object_store: ObjectStore = ObjectStore()
    gpu_type: Name | None = None
    beam_args: tuple[str, ...] | None = None
    nodes: dict[Name, Resources] = Field(default_factory=dict)
