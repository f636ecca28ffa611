"""The public API of the compiler, which has the form of a TFX runner."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tfx import v1 as tfx
from tfx.orchestration import tfx_runner

from tfx_sequences._src.errors import prefixed
from tfx_sequences.kubeflow._src import user_modules
from tfx_sequences.kubeflow._src.compiler import Compiler, write_documents
from tfx_sequences.kubeflow._src.resources import EVERY_NODE, Settings

_SUBJECT = "KubeflowDagRunner"


class KubeflowDagRunnerConfig:
    """The backend, image and resources to compile a pipeline for.

    Args:
        image: A container image that has this package, and whatever else the pipeline imports.
        backend: `"kfp"` for Kubeflow Pipelines, or `"vertex"`.
        gpus: The number of GPUs for each Trainer. No other node gets any.
        gpu_type: The kind of GPU: by default `"nvidia.com/gpu"`, or for Vertex `"NVIDIA_TESLA_T4"`.
        nodes: By node id, or `"*"` for all, a dict of `cpu`, `memory`, `retries`, `node_selector`,
            `tolerations`, `volumes` and `secrets`.
        modules: Python files to carry to every node. A `module_file` is carried anyway.
        object_store: Where `minio://` leads, if not to a stock KFP's store: a dict of `endpoint`,
            `secret`, and that secret's entries `access_key` and `secret_key`.
    """

    def __init__(
        self,
        *,
        image: str,
        backend: Literal["kfp", "vertex"] = "kfp",
        gpus: int = 0,
        gpu_type: str | None = None,
        nodes: Mapping[str, Any] | None = None,
        modules: Sequence[str | os.PathLike[str]] = (),
        object_store: Mapping[str, str] | None = None,
    ) -> None:
        nodes, object_store = nodes or {}, object_store or {}
        with prefixed(_SUBJECT):
            self._settings = Settings.from_arguments(locals())
            self._sources: dict[str, str] = {}
            for file in self._settings.modules:
                self._sources.update(user_modules.collect(file.absolute()))


class KubeflowDagRunner(tfx_runner.TfxRunner):
    """Compiles a pipeline to a YAML file. It stands in for TFX's `KubeflowV2DagRunner`."""

    def __init__(
        self,
        config: KubeflowDagRunnerConfig,
        output_dir: str | os.PathLike[str] | None = None,
        output_filename: str = "pipeline.yaml",
    ) -> None:
        super().__init__()
        self._compiler = Compiler(config._settings, {EVERY_NODE: config._sources})
        self._path = os.path.join(output_dir or "", output_filename)
        self._exit_handler = None

    def set_exit_handler(self, exit_handler: Any) -> None:
        """Adds a node that runs last, whether or not the others succeed."""
        self._exit_handler = exit_handler

    def run(
        self,
        pipeline: tfx.dsl.Pipeline,
        parameter_values: Mapping[str, Any] | None = None,
        write_out: bool = True,
    ) -> list[dict[str, Any]]:
        """Compiles, and returns the file's documents: the spec, then any Kubernetes settings.

        Args:
            pipeline: Any TFX pipeline. It is left unchanged.
            parameter_values: Defaults for run parameters, in place of their own.
            write_out: Whether to write the YAML file.
        """
        with prefixed(_SUBJECT):
            documents = self._compiler.compile(pipeline, self._exit_handler, parameter_values)
        if write_out:
            write_documents(self._path, documents)
        return documents
