"""The artifact type of reports, and how a notebook shows it."""

import os

from tfx import types
from tfx.orchestration.experimental.interactive import visualizations

from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report.document import HTML_NAME, framed


class Report(types.Artifact):
    """The artifact type of every component's `report` output.

    Its folder holds `report.json`, with the options, the row counts and every dropped row by
    reason, and `report.html`, which shows the same. `InteractiveContext.show` displays the page.
    """

    TYPE_NAME = "tfx_sequences.Report"  # On Kubeflow, TFX imports a type by this name.


class _ReportVisualization(visualizations.ArtifactVisualization):
    ARTIFACT_TYPE = Report

    def display(self, artifact: types.Artifact) -> None:
        from IPython import display

        page = filesystem.read(os.path.join(artifact.uri, HTML_NAME)).decode()
        display.display(display.HTML(framed(page)))


visualizations.get_registry().register(_ReportVisualization)
