"""Everything that a config is written from."""

import dataclasses
from typing import Any

from tfx_sequences.pipeline._src.init.names import free_name
from tfx_sequences.pipeline._src.init.rows import Rows
from tfx_sequences.pipeline._src.init.splits import Split
from tfx_sequences.pipeline._src.init.steps import Step
from tfx_sequences.pipeline._src.init.task import Task


@dataclasses.dataclass(frozen=True)
class Proposal:
    """Guesses that fit together.

    Attributes:
        ties: rows with the key and time of an earlier one.
        regrid: Regridder's options, if the rows need it.
        notes: what was decided that the user may not expect, each with the way to change it.
    """

    rows: Rows
    key: list[str]
    time: str
    step: Step
    ties: int
    regrid: dict[str, Any] | None
    task: Task
    length: int
    split: Split
    notes: list[str]

    @property
    def horizon(self) -> int:
        return 1 if self.task.label else max(1, self.length // 4)

    @property
    def label_name(self) -> str:
        return free_name("label", self.rows.types)
