"""What workers count on the way. Beam's metrics are missing on some runners, and count retries."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from tfx_sequences._src.columnar.schema import Schema

Path = tuple[Any, ...]

SAMPLES = 3


@dataclasses.dataclass
class Counters:
    """Figures that give the same total in any order and grouping.

    Each is filed under a path, such as `("dropped", "duplicate_rows")`.

    Attributes:
        counts: are added.
        minima: keep the least.
        maxima: keep the greatest.
        samples: keep the few least.
        facts: are decided once, so every worker that notes one notes the same.
        input_schema: the features that came in.
        output_schema: those that went out.
    """

    counts: collections.Counter[Path] = dataclasses.field(default_factory=collections.Counter)
    minima: dict[Path, Any] = dataclasses.field(default_factory=dict)
    maxima: dict[Path, Any] = dataclasses.field(default_factory=dict)
    samples: dict[Path, list[Any]] = dataclasses.field(default_factory=dict)
    facts: dict[Path, Any] = dataclasses.field(default_factory=dict)
    input_schema: Schema = dataclasses.field(default_factory=Schema)
    output_schema: Schema = dataclasses.field(default_factory=Schema)

    def add(self, *path: Any, count: Any = 1) -> "Counters":
        if count:
            self.counts[path] += int(count)
        return self

    def absorb(self, other: "Counters") -> None:
        self.counts.update(other.counts)
        for path, value in other.minima.items():
            self.minima[path] = min(value, self.minima.get(path, value))
        for path, value in other.maxima.items():
            self.maxima[path] = max(value, self.maxima.get(path, value))
        for path, values in other.samples.items():
            self.samples[path] = sorted(self.samples.get(path, []) + values)[:SAMPLES]
        self.facts.update(other.facts)
        self.input_schema += other.input_schema
        self.output_schema += other.output_schema

    @classmethod
    def total(cls, parts: Iterable["Counters"]) -> "Counters":
        result = cls()
        for counters in parts:
            result.absorb(counters)
        return result

    def counts_under(self, *prefix: Any) -> dict[Any, Any]:
        """The counts whose paths start with `prefix`, as nested dicts in sorted order."""
        tree: dict[Any, Any] = {}
        for path in sorted(path for path in self.counts if path[: len(prefix)] == prefix):
            branch = tree
            for key in path[len(prefix) : -1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = self.counts[path]
        return tree

    def maxima_under(self, what: str) -> dict[Any, Any]:
        return _by_name(self.maxima, what)

    def facts_under(self, what: str) -> dict[Any, Any]:
        return _by_name(self.facts, what)


def _by_name(figures: Mapping[Path, Any], what: str) -> dict[Any, Any]:
    """The figures whose paths are `(what, name)`, in the order of their names."""
    found = {path[1]: value for path, value in figures.items() if path[0] == what}
    return dict(sorted(found.items(), key=str))
