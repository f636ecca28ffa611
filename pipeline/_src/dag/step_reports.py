"""What the pipeline's small components of its own share."""

from collections.abc import Mapping
from typing import Any

from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from tfx_sequences._src.report.document import read_report
from tfx_sequences._src.tfx.report_artifact import Report

STEPS = (
    "TableExampleGen",
    "Regridder",
    "SequenceWindower",
    "FilterMapper",
    "BatchNormalizer",
    "Oversampler",
)
REPORT_INPUTS = {step: ChannelParameter(type=Report, optional=True) for step in STEPS}


def parameters(*names: str) -> dict[str, ExecutionParameter]:
    return {name: ExecutionParameter(type=Any, optional=True) for name in names}


def read_reports(inputs: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {step: read_report(inputs[step][0].uri) for step in STEPS if inputs.get(step)}
