"""The outputs that the Kubeflow and Vertex UIs know how to show."""

import math
import os
from collections.abc import Mapping
from typing import Any

from tfx.types import standard_artifacts

from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report import document
from tfx_sequences._src.tfx.report_artifact import Report
from tfx_sequences.kubeflow._src.artifacts import Storage
from tfx_sequences.kubeflow._src.node_description import UI_HTML, UI_METRICS


def display(outputs: Mapping[str, Any], described: Mapping[str, Any], storage: Storage) -> Any:
    """Writes the page, and returns the description of the metrics."""
    metrics: dict[str, Any] = {}
    for artifact in (artifacts[0] for artifacts in outputs.values()):
        if isinstance(artifact, Report):
            page = filesystem.read(os.path.join(artifact.uri, document.HTML_NAME))
            filesystem.write(storage.path(described[UI_HTML]["artifacts"][0]["uri"]), page)
            metrics.update(_figures(document.read_report(artifact.uri)))
        elif isinstance(artifact, standard_artifacts.ModelEvaluation):
            from tfx_sequences.pipeline._src.evaluation.results import (
                read_metrics,  # TFMA is slow to import.
            )

            metrics.update(read_metrics(artifact.uri))
    finite = {k: v for k, v in metrics.items() if v is not None and math.isfinite(v)}
    return {UI_METRICS: {"artifacts": [{"metadata": finite}]}} if UI_METRICS in described else {}


def _figures(report: Mapping[str, Any]) -> dict[str, Any]:
    if "steps" in report:
        values = {name: metric["value"] for name, metric in report["metrics"].items()}
        return {**values, "blessed": int(report["blessed"])}
    rows = {f"rows_out_{split}": count for split, count in report["rows_out"].items()}
    return {**rows, **{f"dropped_{why}": count for why, count in report["dropped"].items()}}
