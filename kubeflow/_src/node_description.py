"""What the compiler tells the entry point about a node."""

import dataclasses
import json

UI_HTML, UI_METRICS = "ui_html", "ui_metrics"


@dataclasses.dataclass
class NodeDescription:
    """Travels as one argument of the container.

    Attributes:
        executor: its class's import path.
        staged: whether a launcher copies artifacts to and from local folders, as KFP's does.
        inputs, outputs: the import path of each artifact's class, which KFP does not pass on.
        integers, encoded: the parameters to turn back from floats, and from JSON text.
        example_gen: whether to run ExampleGen's driver first.
        modules: the user's code, packed.
    """

    executor: str
    staged: bool
    inputs: dict[str, str]
    outputs: dict[str, str]
    integers: list[str]
    encoded: list[str]
    example_gen: bool
    beam_args: list[str]
    modules: str

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), sort_keys=True)
