"""What is added up for each slice."""

import dataclasses

from tfx_sequences.pipeline._src.tasks.base import Sums, added

EXTRACT_KEY = "totals"  # Where they stand in TFMA's extracts.


@dataclasses.dataclass(frozen=True)
class Totals:
    """A task's sums over some windows.

    Attributes:
        previous: those of the last pushed model, which is judged on the overall slice alone.
        not_comparable: why that model could not be judged on some of the windows, if so.
    """

    windows: int = 0
    model: Sums = dataclasses.field(default_factory=dict)
    is_overall: bool = False
    previous: Sums = dataclasses.field(default_factory=dict)
    not_comparable: str = ""

    def __add__(self, other: "Totals") -> "Totals":
        not_comparable = max(self.not_comparable, other.not_comparable)
        return Totals(
            self.windows + other.windows,
            added(self.model, other.model),
            self.is_overall or other.is_overall,
            added(self.previous, other.previous),
            not_comparable,
        )
