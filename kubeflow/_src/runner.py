"""The runner: TFX's spec, rewritten to start our entry point with what it needs to know."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import yaml
from google.protobuf import json_format
from pydantic import Field, model_validator
from tfx import v1 as tfx
from tfx.components.example_gen import driver
from tfx.dsl.components.base import base_driver, executor_spec
from tfx.orchestration import tfx_runner
from tfx.utils import name_utils

from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.errors import OptionError, prefixed, unknown
from tfx_sequences._src.options.base import Count, Name, Options
from tfx_sequences._src.records import filesystem
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.kubeflow._src import graph, pod_settings, user_modules
from tfx_sequences.kubeflow._src.extra import require_kfp
from tfx_sequences.kubeflow._src.task import UI_HTML, UI_METRICS, Task
from tfx_sequences.pipeline._src.resources import Resources

_COMMAND = ["python", "-m", "tfx_sequences.kubeflow.entrypoint"]
_SUBJECT = "KubeflowDagRunner"
EVERY_NODE = "*"


class _Settings(Options):
    backend: Literal["kfp", "vertex"] = "kfp"
    image: Name
    gpus: Count = 0
    gpu_type: Name | None = None
    nodes: dict[Name, Resources] = Field(default_factory=dict)
    modules: tuple[Path, ...] = ()

    @model_validator(mode="after")
    def _fits_backend(self) -> "_Settings":
        if self.gpu_type and ("/" in self.gpu_type) != (self.backend == "kfp"):
            example = pod_settings.DEFAULT_GPUS[self.backend]
            raise OptionError(f"gpu_type for {self.backend} is a name such as {example!r}.")
        for node, resources in self.nodes.items():
            if self.backend == "vertex" and pod_settings.kubernetes_config(resources):
                raise OptionError(
                    f"nodes.{node}: Vertex has no selectors, tolerations, volumes or secrets."
                )
        return self


class KubeflowDagRunnerConfig:
    """What to compile for.

    Args:
        image: a container image that has this package, and whatever else the pipeline imports.
        backend: `"kfp"` for Kubeflow Pipelines, or `"vertex"`.
        gpus: for each Trainer, and for no other node.
        gpu_type: by default `"nvidia.com/gpu"`, or for Vertex `"NVIDIA_TESLA_T4"`.
        nodes: by node id, or `"*"` for all, a dict of `cpu`, `memory`, `retries`, `node_selector`,
            `tolerations`, `volumes` and `secrets`.
        modules: Python files to carry to every node. A `module_file` is carried anyway.
    """

    def __init__(
        self,
        *,
        image: str,
        backend: str = "kfp",
        gpus: int = 0,
        gpu_type: str | None = None,
        nodes: Mapping[str, Any] | None = None,
        modules: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        given = {"image": image, "backend": backend, "gpus": gpus, "gpu_type": gpu_type}
        with prefixed(_SUBJECT):
            self._settings = _Settings.parse({**given, "nodes": nodes or {}, "modules": modules})
            self._sources: dict[str, str] = {}
            for file in self._settings.modules:
                self._sources.update(user_modules.collect(file.absolute()))


class KubeflowDagRunner(tfx_runner.TfxRunner):
    """Compiles a pipeline to a YAML file. Used as TFX's `KubeflowV2DagRunner` is."""

    def __init__(
        self,
        config: KubeflowDagRunnerConfig,
        output_dir: str | os.PathLike[str] | None = None,
        output_filename: str = "pipeline.yaml",
    ) -> None:
        super().__init__()
        self._settings, self._sources = config._settings, config._sources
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
            parameter_values: defaults for run parameters, in place of their own.
        """
        with prefixed(_SUBJECT):
            require_kfp()
            documents = self._compile(pipeline, parameter_values or {})
        if write_out:
            filesystem.make_folder(os.path.dirname(self._path) or ".")
            filesystem.write(self._path, yaml.safe_dump_all(documents))
        return documents

    def _compile(self, pipeline: Any, values: Mapping[str, Any]) -> list[dict[str, Any]]:
        from tfx_sequences.kubeflow._src.stock_compiler import compile_with_tfx

        nodes = [*pipeline.components, *filter(None, [self._exit_handler])]
        self._check(nodes)
        spec, adapted = compile_with_tfx(pipeline, self._exit_handler, nodes, self._settings.image)
        graph.mend_parameters(spec, _defaults(nodes, values))
        if re.match(r"(gs|s3|minio)://", str(pipeline.pipeline_info.pipeline_root)):
            spec["defaultPipelineRoot"] = pipeline.pipeline_info.pipeline_root

        tasks, pods = dict(graph.tasks(spec)), {}
        for node in nodes:
            component = spec["components"].get(node.id, {})
            executor = spec["deploymentSpec"]["executors"].get(component.get("executorLabel"), {})
            if "container" not in executor:
                continue
            if isinstance(node.executor_spec, executor_spec.ExecutorClassSpec):
                self._bridge(node, component, executor["container"], adapted[node.id])
            if node.driver_class is not base_driver.BaseDriver:
                # Its driver would notice new data, but the cache is asked before the pod starts.
                tasks[node.id]["cachingOptions"] = {"enableCache": False}
            pods[node.id] = self._provide(node, tasks[node.id], executor["container"])

        labels = graph.rename(spec)
        if not (executors := {labels[node]: pod for node, pod in pods.items() if pod}):
            return [spec]
        return [spec, {"platforms": {"kubernetes": {"deploymentSpec": {"executors": executors}}}}]

    def _check(self, nodes: Sequence[Any]) -> None:
        settings, ids = self._settings, [node.id for node in nodes]
        for name in settings.nodes.keys() - {EVERY_NODE, *ids}:
            raise OptionError("nodes: " + unknown("node", name, ids))
        if settings.gpus and not any(isinstance(node, tfx.components.Trainer) for node in nodes):
            raise OptionError("gpus go to a Trainer, and this pipeline has none.")
        for node in nodes if settings.backend == "kfp" else ():
            if isinstance(node, tfx.dsl.Resolver):
                raise OptionError(
                    f"{node.id} is a Resolver, and Kubeflow Pipelines cannot look up earlier runs' "
                    "artifacts. Use an Importer, with the artifact's URI as a run parameter."
                )
            uri = node.exec_properties.get("artifact_uri")
            if isinstance(node, tfx.dsl.Importer) and isinstance(uri, str) and "://" not in uri:
                raise OptionError(
                    f"{node.id} imports {uri!r}, but Kubeflow Pipelines imports only from "
                    "minio://, s3:// or gs://."
                )

    def _bridge(self, node: Any, component: dict[str, Any], container: Any, adapted: Any) -> None:
        executor = name_utils.get_full_name(node.executor_spec.executor_class)
        if executor.startswith("__main__."):
            raise OptionError(
                f"{node.id} is defined in the script that compiles it, which no pod can import. "
                "Move it to a module, and list that in modules."
            )
        beam_args = []
        if isinstance(node.executor_spec, executor_spec.BeamExecutorSpec):
            given = beam_flags.with_defaults(node.executor_spec.beam_pipeline_args)
            beam_args = beam_flags.with_image(given, self._settings.image)
        parameters = component.get("inputDefinitions", {}).get("parameters", {})
        task = Task(
            executor=executor,
            staged=self._settings.backend == "kfp",
            inputs={key: name_utils.get_full_name(c.type) for key, c in node.inputs.items()},
            outputs={key: name_utils.get_full_name(c.type) for key, c in node.outputs.items()},
            integers=sorted(
                k for k, p in parameters.items() if p["parameterType"] == "NUMBER_INTEGER"
            ),
            encoded=adapted.encoded,
            example_gen=issubclass(node.driver_class, driver.Driver),
            beam_args=beam_args,
            modules=user_modules.pack({**self._sources, **adapted.sources}),
        )
        container.pop("lifecycle", None)
        container.update(
            command=list(_COMMAND), args=["--task", task.to_json(), "--input", "{{$}}"]
        )

        made = {channel.type for channel in node.outputs.values()}
        evaluation = tfx.types.standard_artifacts.ModelEvaluation
        for key, title, sources in (
            (UI_HTML, "system.HTML", {Report}),
            (UI_METRICS, "system.Metrics", {Report, evaluation}),
        ):
            if made & sources:
                shown = {"artifactType": {"schemaTitle": title, "schemaVersion": "0.0.1"}}
                graph.section(component, "outputDefinitions", "artifacts")[key] = shown

    def _provide(self, node: Any, task: dict[str, Any], container: Any) -> dict[str, Any]:
        settings = self._settings
        resources = pod_settings.merged(
            *(settings.nodes.get(k, Resources()) for k in (EVERY_NODE, node.id))
        )
        # TFX leaves out the platform_config of a file-based ExampleGen.
        limits = json_format.MessageToDict(node.platform_config) if node.platform_config else {}
        limits.update(pod_settings.limits(resources, settings.backend))
        if settings.gpus and isinstance(node, tfx.components.Trainer):
            kind = settings.gpu_type or pod_settings.DEFAULT_GPUS[settings.backend]
            limits["accelerator"] = {"type": kind, "count": str(settings.gpus)}
        if limits:
            container["resources"] = limits
        if resources.retries:
            task["retryPolicy"] = {"maxRetryCount": resources.retries}
        return pod_settings.kubernetes_config(resources)


def _defaults(nodes: Sequence[Any], values: Mapping[str, Any]) -> dict[str, Any]:
    properties = (value for node in nodes for value in node.exec_properties.values())
    own = {
        p.name: p.default
        for p in properties
        if isinstance(p, tfx.dsl.experimental.RuntimeParameter)
    }
    for name in values.keys() - own.keys():
        raise OptionError(unknown("run parameter", name, own))
    return {**own, **values}
