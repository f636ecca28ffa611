"""Rewrites TFX's spec, so that each pod starts our entry point with what it needs to know."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from google.protobuf import json_format
from tfx import v1 as tfx
from tfx.components.example_gen import driver
from tfx.dsl.components.base import base_driver, executor_spec
from tfx.utils import name_utils

from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.errors import OptionError, unknown
from tfx_sequences._src.records import filesystem
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.kubeflow._src import graph, pod_settings, user_modules
from tfx_sequences.kubeflow._src.extra import require_kfp
from tfx_sequences.kubeflow._src.node_description import UI_HTML, UI_METRICS, NodeDescription
from tfx_sequences.kubeflow._src.settings import EVERY_NODE, Settings
from tfx_sequences.pipeline._src.resources import Resources

_COMMAND = ["python", "-m", "tfx_sequences.kubeflow.entrypoint"]


class Compiler:
    """`sources` holds the text of the modules that every node carries, by file name."""

    def __init__(self, settings: Settings, sources: Mapping[str, str]) -> None:
        self._settings = settings
        self._sources = sources

    def compile(
        self, pipeline: Any, exit_handler: Any = None, defaults: Mapping[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """The file's documents: the spec, then any Kubernetes settings."""
        require_kfp()  # Before the import, which needs it.
        from tfx_sequences.kubeflow._src.stock_compiler import compile_with_tfx

        nodes = [*pipeline.components, *filter(None, [exit_handler])]
        self._check(nodes)
        spec, adapted = compile_with_tfx(pipeline, exit_handler, self._settings.image)
        graph.mend_parameters(spec, _defaults(nodes, defaults or {}))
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
        description = NodeDescription(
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
            command=list(_COMMAND), args=["--task", description.to_json(), "--input", "{{$}}"]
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


def write_documents(path: str, documents: Sequence[Mapping[str, Any]]) -> None:
    filesystem.make_folder(os.path.dirname(path) or ".")
    filesystem.write(path, yaml.safe_dump_all(documents))
