"""The part of the `compile` command that decides where data and models lie on a cluster."""

import re
from pathlib import PurePosixPath

from tfx_sequences._src.errors import OptionError, quoted
from tfx_sequences._src.io import object_store
from tfx_sequences.kubeflow._src.resources import EVERY_NODE, Cluster, Resources, Settings

_VOLUME = "/data"
_STOCK_BUCKET = "minio://mlpipeline/tfx-sequences"


class Deployment:
    """Completes the `kubeflow` section for the pipeline `name`, whose data is at `input_base`.

    Attributes:
        folder: The folder for the pipeline's models and checkpoints, if there is any storage.
        data: The location from which the pods read the data.
    """

    def __init__(self, cluster: Cluster, backend: str, name: str, input_base: str) -> None:
        self._cluster, self._backend = cluster, backend
        self._storage = cluster.storage or self._default_storage(cluster.data or input_base)
        if self._storage:
            _check_storage(self._storage, backend)
        self.folder = self._storage and f"{self._storage.rstrip('/')}/{name}"
        if cluster.data or "://" in input_base:
            self.data = cluster.data or input_base
        elif self.folder:
            self.data = f"{self.folder}/input"
        else:
            raise OptionError(
                "the pods cannot see this machine's files. Set kubeflow.data to the data's URI."
            )

    def settings(self, image: str, gpus: int) -> Settings:
        """Returns the compiler's settings, with the claim mounted if the storage is a path."""
        cluster, nodes = self._cluster, {"Trainer": Resources(retries=2)}
        if self._backend == "kfp" and cluster.claim and self._storage.startswith("/"):
            nodes[EVERY_NODE] = Resources(volumes={cluster.claim: self._storage})
        for node, own in cluster.nodes.items():
            nodes[node] = nodes.get(node, Resources()).merged(own)
        given = {"image": image, "backend": self._backend, "gpus": gpus, "nodes": nodes}
        return Settings.parse(
            {**given, "gpu_type": cluster.gpu_type, "object_store": cluster.object_store}
        )

    def _default_storage(self, data: str) -> str:
        """Chooses KFP's own bucket unless the data needs a volume, or a claim has been named."""
        if self._backend != "kfp" or not self._cluster.claim:
            return ""
        needs_volume = not data.startswith("package://") and not object_store.is_remote(data)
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


def _check_storage(storage: str, backend: str) -> None:
    """Refuses what would be a folder inside each pod, and vanish with the model in it."""
    if not re.match(r"(/|[a-z][a-z0-9]*:///?)[^/]", storage):
        raise OptionError(
            f"kubeflow.storage={quoted(storage)} should be an absolute folder, such as "
            f"{_VOLUME}, or a bucket's URI, such as {_STOCK_BUCKET} or gs://bucket/folder."
        )
    if backend == "vertex" and storage.startswith("minio://"):
        raise OptionError(
            f"kubeflow.storage={quoted(storage)} is in KFP's own store, which Vertex cannot "
            "reach. Set it to a gs:// folder."
        )
