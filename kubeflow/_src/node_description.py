"""What the compiler tells the entry point about a node."""

import dataclasses
import json
from typing import Literal

UI_HTML, UI_METRICS = "ui_html", "ui_metrics"
FINGERPRINT, MODULES = "data_fingerprint", "carried_modules"


@dataclasses.dataclass
class NodeDescription:
    """Travels as one argument of the container.

    Attributes:
        job: to run an executor; to give its input data's `FINGERPRINT`; or to write `modules`
            as the artifact `MODULES`, for several other nodes.
        executor: its class's import path.
        staged: whether a launcher copies artifacts to and from local folders, as KFP's does.
        inputs, outputs: the import path of each artifact's class, which KFP does not pass on.
        integers, encoded: the parameters to turn back from floats, and from JSON text.
        example_gen: whether to run ExampleGen's driver first.
        modules: bundles of the user's code, packed.
        module_inputs: the input artifacts that each hold another such bundle.
        restarts: how often to start again inside the pod, after a crash.
    """

    staged: bool
    job: Literal["execute", "fingerprint", "carry"] = "execute"
    executor: str = ""
    inputs: dict[str, str] = dataclasses.field(default_factory=dict)
    outputs: dict[str, str] = dataclasses.field(default_factory=dict)
    integers: list[str] = dataclasses.field(default_factory=list)
    encoded: list[str] = dataclasses.field(default_factory=list)
    example_gen: bool = False
    beam_args: list[str] = dataclasses.field(default_factory=list)
    modules: list[str] = dataclasses.field(default_factory=list)
    module_inputs: list[str] = dataclasses.field(default_factory=list)
    restarts: int = 0

    def command_line(self) -> dict[str, list[str]]:
        """A container's `command` and `args`. The backend puts the inputs in place of `{{$}}`."""
        text = json.dumps(dataclasses.asdict(self), sort_keys=True)
        return {
            "command": ["python", "-m", "tfx_sequences.kubeflow.entrypoint"],
            "args": ["--task", text, "--input", "{{$}}"],
        }
