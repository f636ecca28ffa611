"""The description of a node that the compiler sends to the entry point, and the escaping of text.

On its way to a pod, a value passes Argo and KFP's launcher, which replace `{{...}}`, and
Kubernetes, which replaces `$(NAME)` and `$$`. None of them escapes what it puts in.
"""

import dataclasses
import json
import re
from typing import Any, Literal

from tfx_sequences._src.errors import OptionError, quoted

UI_HTML, UI_METRICS = "ui_html", "ui_metrics"
FINGERPRINT, MODULES = "data_fingerprint", "carried_modules"

_PLACEHOLDER = re.compile(r"\{\{|\$[($]")
# These are documented ways to ask the backend for a value, so they are meant to be replaced.
_INTENDED = re.compile(r"\{\{\$\.pipeline_\w+\}\}|\{\{\$\.workspace_path\}\}[^{$]*")


@dataclasses.dataclass
class NodeDescription:
    """What a pod is to do. It travels as one argument of the container.

    Attributes:
        staged: Whether a launcher copies artifacts to and from local folders, as KFP's does.
        job: Whether to run an executor, to fingerprint its input data, or to write `modules` as
            an artifact for several other nodes.
        executor: The import path of the executor's class.
        inputs, outputs: The import path of each artifact's class, which KFP does not pass on.
        same_as: For an input that is not passed, the other one that is the same artifact.
        integers, encoded: The parameters to restore from floats, and from JSON text.
        example_gen: Whether to run ExampleGen's driver first.
        modules: Packed bundles of the user's code.
        module_inputs: The input artifacts that each hold another such bundle.
        restarts: How often to start again inside the pod, after a crash.
    """

    staged: bool
    job: Literal["execute", "fingerprint", "carry"] = "execute"
    executor: str = ""
    inputs: dict[str, str] = dataclasses.field(default_factory=dict)
    outputs: dict[str, str] = dataclasses.field(default_factory=dict)
    same_as: dict[str, str] = dataclasses.field(default_factory=dict)
    integers: list[str] = dataclasses.field(default_factory=list)
    encoded: list[str] = dataclasses.field(default_factory=list)
    example_gen: bool = False
    beam_args: list[str] = dataclasses.field(default_factory=list)
    modules: list[str] = dataclasses.field(default_factory=list)
    module_inputs: list[str] = dataclasses.field(default_factory=list)
    restarts: int = 0

    def command_line(self) -> dict[str, list[str]]:
        """Returns a container's command line. The backend replaces `{{$}}` with the inputs."""
        text = json.dumps(dataclasses.asdict(self), sort_keys=True)
        return {
            "command": ["python", "-m", "tfx_sequences.kubeflow.entrypoint"],
            "args": ["--task", text, "--input", "{{$}}"],
        }


def has_placeholder(value: Any) -> bool:
    """Returns whether the cluster would replace a part of this value by mistake."""
    return bool(
        isinstance(value, str) and _PLACEHOLDER.search(value) and not _INTENDED.fullmatch(value)
    )


def escaped(json_text: str) -> str:
    """Returns the same JSON, spelt so that nothing replaces a part of it."""
    return json_text.replace("{{", r"\u007b\u007b").replace("$", r"\u0024")


def check_run_parameter(name: str, value: Any) -> None:
    """Refuses a placeholder in a run parameter, which reaches the backend without escaping."""
    if has_placeholder(value):
        raise OptionError(
            f"the run parameter {name}={quoted(value)} holds '{{{{', '$(' or '$$', which the "
            "cluster would replace. Choose a value without them, or make it a fixed option."
        )
