"""Does the work inside a pod, on the inputs and outputs that the backend describes."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx.components.example_gen import driver
from tfx.dsl.components.base import base_beam_executor
from tfx.orchestration.portable import outputs_utils
from tfx.types import standard_artifacts
from tfx.utils import import_utils, json_utils

from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.errors import DataError, Error
from tfx_sequences._src.io import filesystem, object_store
from tfx_sequences._src.report import document
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences._src.tfx.staged_push import staged_push
from tfx_sequences.kubeflow._src import user_modules
from tfx_sequences.kubeflow._src.node_description import (
    FINGERPRINT,
    MODULES,
    UI_HTML,
    UI_METRICS,
    NodeDescription,
)
from tfx_sequences.kubeflow._src.staging import (
    ArtifactPaths,
    ArtifactTranslator,
    InputData,
)

Artifacts = Mapping[str, list[Any]]

# KFP reports ML Metadata's states. TFX documents Vertex's, so exit handlers are written for those.
_FINAL_STATES = {"COMPLETE": "SUCCEEDED", "CACHED": "SUCCEEDED", "CANCELED": "CANCELLED"}


class PodJob:
    """Runs the job that a node's description names, on the backend's `ExecutorInput`."""

    def __init__(
        self, node: NodeDescription, executor_input: Mapping[str, Any], scratch: Path
    ) -> None:
        self._node, self._scratch = node, scratch
        self._inputs, self._outputs = executor_input.get("inputs", {}), executor_input["outputs"]
        in_pod = beam_flags.argument(node.beam_args, "environment_type") == "LOOPBACK"
        self._remote_workers = beam_flags.has_remote_workers(node.beam_args) and not in_pod
        self._paths = ArtifactPaths(
            self._outputs["outputFile"], staged=node.staged, remote_workers=self._remote_workers
        )

    def run(self) -> None:
        jobs = {"execute": self._execute, "fingerprint": self._fingerprint, "carry": self._carry}
        executor_output = jobs[self._node.job]()
        filesystem.make_folder(os.path.dirname(self._outputs["outputFile"]))
        filesystem.write(self._outputs["outputFile"], json.dumps(executor_output))

    def _fingerprint(self) -> dict[str, Any]:
        data = InputData(self._properties(), self._scratch)
        return {"parameterValues": {FINGERPRINT: data.fingerprint()}}

    def _carry(self) -> dict[str, Any]:
        (bundle,), path = self._node.modules, self._path_of(self._outputs, MODULES)
        filesystem.make_folder(os.path.dirname(path))
        filesystem.write(path, bundle)
        return {}

    def _execute(self) -> dict[str, Any]:
        self._install_modules()
        node, translator = self._node, ArtifactTranslator(self._paths)
        described = self._outputs.get("artifacts", {})
        given = self._inputs.get("artifacts", {})
        given = {**given, **{key: given[other] for key, other in node.same_as.items()}}
        inputs = translator.to_tfx(given, node.inputs, are_outputs=False)
        outputs = translator.to_tfx(described, node.outputs, are_outputs=True)
        properties = self._properties()
        if object_store.is_remote(str(properties.get("input_base"))):
            self._read_from_store(inputs, outputs, properties)
        elif "pushed_model" in outputs and properties.get("push_destination"):
            with staged_push(properties, outputs["pushed_model"][0]) as staged:
                self._call_executor(inputs, outputs, staged)
        else:
            self._call_executor(inputs, outputs, properties)
        for artifact in (artifact for artifacts in outputs.values() for artifact in artifacts):
            filesystem.remove_markers(artifact.uri)  # It may have been written in the bucket.
        outputs_utils.tag_output_artifacts_with_version(outputs)
        return {
            "parameterValues": {
                k: outputs[k][0].read() for k in self._outputs.get("parameters", ())
            },
            "artifacts": {**translator.to_backend(outputs), **self._ui_outputs(outputs)},
        }

    def _read_from_store(self, inputs: Artifacts, outputs: Artifacts, properties: Any) -> None:
        if self._remote_workers:
            raise Error(
                f"Beam workers outside this pod cannot reach {properties['input_base']}. "
                "Put the data under gs://, or use a local Beam runner."
            )
        data = InputData(properties, self._scratch)
        data.download()
        try:
            self._call_executor(inputs, outputs, {**properties, "input_base": data.base})
        except DataError as error:
            raise DataError(data.with_uris(str(error))) from None
        for artifact, *_ in outputs.values():  # Later steps quote some properties in their errors.
            for value in artifact.mlmd_artifact.custom_properties.values():
                if value.HasField("string_value"):
                    value.string_value = data.with_uris(value.string_value)

    def _call_executor(self, inputs: Artifacts, outputs: Artifacts, properties: Any) -> None:
        if self._node.example_gen:
            kind = driver.FileBasedDriver if "input_base" in properties else driver.QueryBasedDriver
            properties = kind(None).resolve_exec_properties(properties, None, None)
            driver.update_output_artifact(properties, outputs["examples"][0].mlmd_artifact)
        executor = import_utils.import_class_by_path(self._node.executor)
        # Remote workers must reach the executor's temporary files too.
        beside = self._remote_workers and os.path.dirname(next(iter(outputs.values()))[0].uri)
        temporary = os.path.join(beside or self._scratch, ".temp")
        context: dict[str, Any] = {"tmp_dir": temporary, "unique_id": self._scratch.name}
        if issubclass(executor, base_beam_executor.BaseBeamExecutor):
            context["beam_pipeline_args"] = self._node.beam_args
        executor(executor.Context(**context)).Do(inputs, outputs, properties)

    def _ui_outputs(self, outputs: Artifacts) -> dict[str, Any]:
        """Writes the page for the backend's UI, and returns the artifact with the UI's metrics."""
        metrics: dict[str, Any] = {}
        for artifact, *_ in outputs.values():
            if isinstance(artifact, Report):
                page = filesystem.read(os.path.join(artifact.uri, document.HTML_NAME))
                filesystem.write(self._path_of(self._outputs, UI_HTML), page)
                metrics.update(_report_metrics(document.read_report(artifact.uri)))
            elif isinstance(artifact, standard_artifacts.ModelEvaluation):
                metrics.update(_evaluator_metrics(artifact.uri))
        if UI_METRICS not in self._outputs.get("artifacts", {}):
            return {}
        finite = {k: v for k, v in metrics.items() if v is not None and math.isfinite(v)}
        return {UI_METRICS: {"artifacts": [{"metadata": finite}]}}

    def _install_modules(self) -> None:
        paths = [self._path_of(self._inputs, key) for key in self._node.module_inputs]
        bundles = [*(filesystem.read(path).decode() for path in paths), *self._node.modules]
        user_modules.install(bundles, self._scratch / "modules")

    def _path_of(self, side: Mapping[str, Any], key: str) -> str:
        return self._paths.path(side["artifacts"][key]["artifacts"][0]["uri"])

    def _properties(self) -> dict[str, Any]:
        """Returns the parameters as the executor would get them from a local runner."""
        properties = {}
        for name, value in self._inputs.get("parameterValues", {}).items():
            if name in self._node.encoded:
                value = json_utils.loads(value)
            elif name in self._node.integers:
                value = int(value)
            elif isinstance(value, dict):  # An exit handler's final status.
                state = value.get("state")
                value = json.dumps({**value, "state": _FINAL_STATES.get(str(state), state)})
            properties[name] = value
        properties.pop(FINGERPRINT, None)  # It is there for the cache's key alone.
        return properties


def _report_metrics(report: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the metrics of a whole run's report, or the row counts of one component's."""
    if "steps" in report:
        values = {name: metric["value"] for name, metric in report["metrics"].items()}
        return {**values, "blessed": int(report["blessed"])}
    rows = {f"rows_out_{split}": count for split, count in report["rows_out"].items()}
    return {**rows, **{f"dropped_{why}": count for why, count in report["dropped"].items()}}


def _evaluator_metrics(uri: str) -> dict[str, float]:
    """Returns the candidate model's overall scalar metrics, from any Evaluator."""
    import tensorflow_model_analysis as tfma  # It is slow to import, and few pods need it.

    return {
        metric.key.name: metric.value.double_value.value
        for overall in tfma.load_metrics(uri)
        if not overall.slice_key.single_slice_keys
        for metric in overall.metric_keys_and_values
        if metric.value.HasField("double_value")
        and metric.key.model_name != "baseline"
        and not metric.key.is_diff
    }
