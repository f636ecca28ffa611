"""What a pipeline is compiled for: the backend, the image, and what each node is given."""

from pathlib import Path
from typing import Literal

from pydantic import Field, model_validator

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.base import Count, Name, Options
from tfx_sequences.kubeflow._src import pod_settings
from tfx_sequences.kubeflow._src.resources import ObjectStore, Resources

EVERY_NODE = "*"


class Settings(Options):
    """The arguments of `KubeflowDagRunnerConfig`, checked."""

    backend: Literal["kfp", "vertex"] = "kfp"
    image: Name
    gpus: Count = 0
    gpu_type: Name | None = None
    nodes: dict[Name, Resources] = Field(default_factory=dict)
    modules: tuple[Path, ...] = ()
    object_store: ObjectStore = ObjectStore()

    @model_validator(mode="after")
    def _fits_backend(self) -> "Settings":
        if self.gpu_type and ("/" in self.gpu_type) != (self.backend == "kfp"):
            example = pod_settings.DEFAULT_GPUS[self.backend]
            raise OptionError(f"gpu_type for {self.backend} is a name such as {example!r}.")
        for node, resources in self.nodes.items():
            if self.backend == "vertex" and pod_settings.kubernetes_config(resources):
                raise OptionError(
                    f"nodes.{node}: Vertex has no selectors, tolerations, volumes or secrets."
                )
        return self
