"""Counters that travel with the data. Beam's metrics count retries, and some runners lack them."""

import collections
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tfx_sequences._src.columnar.schema import Schema

Path = tuple[Any, ...]

SAMPLES = 3


@dataclasses.dataclass
class Counters:
    """Statistics whose total is the same in any order and grouping.

    Each is stored under a path, such as `("dropped", "duplicate_rows")`.

    Attributes:
        counts: Numbers that are added up.
        minima, maxima: Values of which the least or the greatest is kept.
        samples: Lists of which the few least items are kept.
        facts: Values that are decided once, so that all workers record the same.
        input_schema, output_schema: The features that came in, and those that went out.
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
        """Returns the counts whose paths start with `prefix`, as nested, sorted dicts."""
        tree: dict[Any, Any] = {}
        for path in sorted(path for path in self.counts if path[: len(prefix)] == prefix):
            branch = tree
            for key in path[len(prefix) : -1]:
                branch = branch.setdefault(key, {})
            branch[path[-1]] = self.counts[path]
        return tree

    def facts_under(self, what: str) -> dict[Any, Any]:
        """Returns the facts whose paths are `(what, name)`, sorted by name."""
        found = {path[1]: value for path, value in self.facts.items() if path[0] == what}
        return dict(sorted(found.items(), key=lambda item: str(item[0])))


def merge_by_key(parts: Iterable[Mapping[Any, Any]], merge: Callable[[list[Any]], Any]) -> Any:
    """Returns a dict, sorted by key, that has for each key the merged values of all `parts`."""
    values = collections.defaultdict(list)
    for part in parts:
        for key, value in part.items():
            values[key].append(value)
    return {key: merge(values[key]) for key in sorted(values)}
