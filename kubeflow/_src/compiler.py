"""The compiler, which rewrites TFX's spec so that each pod starts our entry point, and its API."""

import collections
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import yaml
from google.protobuf import json_format
from tfx import v1 as tfx
from tfx.components.example_gen import driver
from tfx.dsl.components.base import base_driver, executor_spec
from tfx.orchestration import tfx_runner
from tfx.utils import name_utils

from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.errors import Error, OptionError, listed, prefixed, unknown
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.clients import MINIO_ENDPOINT
from tfx_sequences._src.io.filesystem import is_local
from tfx_sequences._src.tfx.component import CODE_FINGERPRINT
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.kubeflow._src import require_kfp, specs, user_modules
from tfx_sequences.kubeflow._src.node_description import (
    UI_HTML,
    UI_METRICS,
    NodeDescription,
    check_run_parameter,
)
from tfx_sequences.kubeflow._src.settings import (
    DEFAULT_GPUS,
    EVERY_NODE,
    INFERENCE_SERVICE,
    Settings,
)
from tfx_sequences.kubeflow._src.specs import ContainerTask, Spec
from tfx_sequences.kubeflow._src.user_modules import Sources

# Argo copies a task's arguments into the workflow's status six times or more, and Kubernetes stores
# no object above 1 MiB. And Linux takes at most 128 KiB as one argument of a program.
_MOST_MODULE_BYTES = 80_000
_MOST_TASK_BYTES = 120_000
# NCCL joins several GPUs through shared memory, of which a pod has only 64 MB by default.
_SHARED_MEMORY = {"volumeName": "shared-memory", "mountPath": "/dev/shm", "medium": "Memory"}


class Compiler:
    """Compiles TFX pipelines. `sources` has the modules for each node's id, or `EVERY_NODE`."""

    def __init__(self, settings: Settings, sources: Mapping[str, Sources]) -> None:
        self._settings = settings
        self._sources = sources
        self._staged = settings.backend == "kfp"

    def compile(
        self, pipeline: Any, exit_handler: Any = None, defaults: Mapping[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """Returns the file's documents: the spec, then any Kubernetes settings."""
        require_kfp()
        from tfx_sequences.kubeflow._src.stock_compiler import compile_with_tfx

        nodes = [*pipeline.components, *filter(None, [exit_handler])]
        self._check(nodes)
        spec, adapted = compile_with_tfx(pipeline, exit_handler, self._settings.image)
        specs.fix_parameters(spec, _defaults(nodes, defaults or {}))
        specs.fix_conditions(spec)
        tasks = [task for node in nodes for task in self._tasks_of(spec, node, adapted[node.id])]
        tasks += self._module_tasks(spec, tasks)
        if exit_handler and self._staged:
            guarded = [task for task in tasks if task.node != exit_handler.id]
            tasks += [specs.add_final_task(spec, guarded[0])] if guarded else []

        uses_store = self._uses_store(spec, tasks)
        pods = {task.name: self._complete(task, uses_store) for task in tasks}
        _check_size(tasks)
        if re.match(r"(gs|s3|minio)://", str(pipeline.pipeline_info.pipeline_root)):
            spec["defaultPipelineRoot"] = pipeline.pipeline_info.pipeline_root
        labels = specs.rename(spec)
        if not (executors := {labels[name]: pod for name, pod in pods.items() if pod}):
            return [spec]
        return [spec, {"platforms": {"kubernetes": {"deploymentSpec": {"executors": executors}}}}]

    def _check(self, nodes: Sequence[Any]) -> None:
        settings, ids = self._settings, [node.id for node in nodes]
        for name in settings.nodes.keys() - {EVERY_NODE, INFERENCE_SERVICE, *ids}:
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
            if isinstance(node, tfx.dsl.Importer) and isinstance(uri, str) and is_local(uri):
                raise OptionError(
                    f"{node.id} imports {uri!r}, but Kubeflow Pipelines imports only from "
                    "minio://, s3:// or gs://."
                )

    def _tasks_of(self, spec: Spec, node: Any, adapted: Any) -> list[ContainerTask]:
        """Returns the node's own task if it has one, and any that it needs beside it."""
        task = ContainerTask.find(spec, node.id)
        if task is None:
            return []
        self._set_machine(node, task)
        if isinstance(node.executor_spec, executor_spec.ExecutorClassSpec):
            task.description = self._describe(node, task, adapted)
            task.merge_repeated_inputs(task.description)
            _add_ui_outputs(node, task)
        has_fixed_code = node.exec_properties.get(CODE_FINGERPRINT)  # It is compiled in.
        if node.driver_class is base_driver.BaseDriver or has_fixed_code:
            return [task]
        reads_files = node.exec_properties.get("input_base") is not None
        always_runs = "triggerPolicy" not in task.wiring
        cached = task.wiring.get("cachingOptions", {}).get("enableCache")
        if task.description and reads_files and always_runs and cached:
            return [specs.add_fingerprint(spec, task, task.description), task]
        # Its driver would notice new data, but the cache is asked before the pod starts.
        task.wiring["cachingOptions"] = {"enableCache": False}
        return [task]

    def _describe(self, node: Any, task: ContainerTask, adapted: Any) -> NodeDescription:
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
        parameters = task.component.get("inputDefinitions", {}).get("parameters", {})
        sources = [self._sources.get(EVERY_NODE), self._sources.get(node.id), adapted.sources]
        return NodeDescription(
            self._staged,
            executor=executor,
            inputs={key: name_utils.get_full_name(c.type) for key, c in node.inputs.items()},
            outputs={key: name_utils.get_full_name(c.type) for key, c in node.outputs.items()},
            integers=sorted(
                k for k, p in parameters.items() if p["parameterType"] == "NUMBER_INTEGER"
            ),
            encoded=adapted.encoded,
            example_gen=issubclass(node.driver_class, driver.Driver),
            beam_args=beam_args,
            modules=list(dict.fromkeys(user_modules.pack(found) for found in sources if found)),
        )

    def _set_machine(self, node: Any, task: ContainerTask) -> None:
        settings = self._settings
        # TFX leaves out the platform_config of a file-based ExampleGen.
        limits = json_format.MessageToDict(node.platform_config) if node.platform_config else {}
        if settings.gpus and isinstance(node, tfx.components.Trainer):
            kind = settings.gpu_type or DEFAULT_GPUS[settings.backend]
            limits["accelerator"] = {"type": kind, "count": str(settings.gpus)}
        if limits:
            task.container["resources"] = limits

    def _module_tasks(self, spec: Spec, tasks: Sequence[ContainerTask]) -> list[ContainerTask]:
        """Adds a task for each bundle that several nodes need. Exit handlers take no artifacts."""
        users = collections.defaultdict(list)
        for task in tasks:
            if task.description and "strategy" not in task.wiring.get("triggerPolicy", {}):
                for bundle in task.description.modules:
                    users[bundle].append(task)
        shared = [bundle for bundle in users if len(users[bundle]) > 1]
        return [
            specs.add_module_task(spec, f"modules {number}", bundle, users[bundle], self._staged)
            for number, bundle in enumerate(shared, start=1)
        ]

    def _uses_store(self, spec: Spec, tasks: Sequence[ContainerTask]) -> bool:
        """Returns whether any parameter or default names a place in the cluster's store."""
        inputs = [spec["root"].get("inputDefinitions"), *(t.wiring.get("inputs") for t in tasks)]
        found = re.search(r'minio://[^"\\]*', json.dumps(inputs))
        if found and not self._staged:
            raise OptionError(
                f"{found[0]} is in KFP's own store, which Vertex cannot reach. Use a gs:// folder."
            )
        return bool(found)

    def _complete(self, task: ContainerTask, uses_store: bool) -> dict[str, Any]:
        """Writes the task's command and limits into the spec, and returns its pod's settings."""
        settings = self._settings
        resources = settings.resources_of(task.node)
        if limits := resources.limits(settings.backend):
            specs.section(task.container, "resources").update(limits)
        if resources.retries:
            task.wiring["retryPolicy"] = resources.retry_policy(settings.backend)
        # KFP keeps one definition for all tasks whose containers are equal, so none may be.
        variables = {"TFX_SEQUENCES_NODE": task.name}
        if task.description:
            task.description.restarts = (resources.retries or 0) if self._staged else 0
            task.container.pop("lifecycle", None)
            task.container.update(task.description.command_line())
        if task.description and uses_store:
            variables[MINIO_ENDPOINT] = settings.object_store.endpoint
            resources = settings.object_store.opened_to(resources)
        task.container.setdefault("env", []).extend(
            {"name": name, "value": value} for name, value in variables.items()
        )
        pod = resources.kubernetes_config()
        gpus = int(task.container.get("resources", {}).get("accelerator", {}).get("count", 0))
        if (
            self._staged
            and gpus > 1
            and _SHARED_MEMORY["mountPath"] not in resources.volumes.values()
        ):
            pod["emptyDirMounts"] = [dict(_SHARED_MEMORY)]
        return pod


def _add_ui_outputs(node: Any, task: ContainerTask) -> None:
    made = {channel.type for channel in node.outputs.values()}
    if Report in made:
        task.add_output(UI_HTML, "system.HTML")
    if made & {Report, tfx.types.standard_artifacts.ModelEvaluation}:
        task.add_output(UI_METRICS, "system.Metrics")


def _check_size(tasks: Sequence[ContainerTask]) -> None:
    advice = "Install code in the image, and name its functions by import path."
    bundles = [b for task in tasks if task.description for b in task.description.modules]
    if (size := sum(map(len, bundles))) > _MOST_MODULE_BYTES:
        names = sorted({name for bundle in bundles for name in user_modules.unpack(bundle)})
        raise OptionError(
            f"the modules {listed(names)} take {size:,} bytes compressed, and a cluster has room "
            f"for {_MOST_MODULE_BYTES:,}. {advice}"
        )
    for task in tasks:
        if (size := len(json.dumps([task.wiring, task.container]))) > _MOST_TASK_BYTES:
            raise OptionError(
                f"{task.name}'s options and code take {size:,} bytes, and a pod's command has room "
                f"for {_MOST_TASK_BYTES:,}. {advice}"
            )


def _defaults(nodes: Sequence[Any], values: Mapping[str, Any]) -> dict[str, Any]:
    properties = (value for node in nodes for value in node.exec_properties.values())
    own = {
        p.name: p.default
        for p in properties
        if isinstance(p, tfx.dsl.experimental.RuntimeParameter)
    }
    for name in values.keys() - own.keys():
        raise OptionError(unknown("run parameter", name, own))
    defaults = {**own, **values}
    for name, value in defaults.items():
        check_run_parameter(name, value)
    return defaults


def write_documents(path: str, documents: Sequence[Mapping[str, Any]]) -> None:
    filesystem.make_folder(os.path.dirname(path) or ".")
    try:
        filesystem.write(path, yaml.safe_dump_all(documents))
    except OSError as error:
        if error.filename is None and os.path.isfile(path):  # It was opened, and is cut off.
            os.remove(path)
        raise Error(f"{path} cannot be written ({error.strerror}).") from None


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
