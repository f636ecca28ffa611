"""What workers count on the way. Beam's metrics are missing on some runners, and count retries."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import Any

from tfx_sequences._src.records.layout import Layout

Path = tuple[Any, ...]

SAMPLES = 3


@dataclasses.dataclass
class Tally:
    """Figures that give the same total in any order and grouping.

    Attributes:
        counts: are added.
        lows: keep the least.
        highs: keep the greatest.
        samples: keep the few least.
        layout: describes the input.
        written: describes the output, where a user's function decides that.
    """

    counts: collections.Counter[Path] = dataclasses.field(default_factory=collections.Counter)
    lows: dict[Path, Any] = dataclasses.field(default_factory=dict)
    highs: dict[Path, Any] = dataclasses.field(default_factory=dict)
    samples: dict[Path, list[Any]] = dataclasses.field(default_factory=dict)
    layout: Layout = dataclasses.field(default_factory=Layout)
    written: Layout = dataclasses.field(default_factory=Layout)

    def add(self, *path: Any, count: Any = 1) -> "Tally":
        if count:
            self.counts[path] += int(count)
        return self

    def absorb(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        for path, value in other.lows.items():
            self.lows[path] = min(value, self.lows.get(path, value))
        for path, value in other.highs.items():
            self.highs[path] = max(value, self.highs[path]) if path in self.highs else value
        for path, values in other.samples.items():
            self.samples[path] = sorted(self.samples.get(path, []) + values)[:SAMPLES]
        self.layout += other.layout
        self.written += other.written

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        result = cls()
        for tally in tallies:
            result.absorb(tally)
        return result

    def under(self, *prefix: Any) -> dict[Any, Any]:
        """The counts whose paths start with `prefix`, as nested dicts in sorted order."""
        tree: dict[Any, Any] = {}
        for path in sorted(path for path in self.counts if path[: len(prefix)] == prefix):
            branch = tree
            for key in path[len(prefix) : -1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = self.counts[path]
        return tree

    def highs_under(self, what: str) -> dict[Any, Any]:
        """The highs whose paths are `(what, name)`, by name."""
        found = {path[1]: value for path, value in self.highs.items() if path[0] == what}
        return dict(sorted(found.items(), key=str))
