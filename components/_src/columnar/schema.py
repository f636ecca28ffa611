"""Describes the types and widths of the features of a data set, and reads columns by type."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_sequences._src.columnar.columns import Column, Table, two_types
from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.options.resample import class_name


@dataclasses.dataclass(frozen=True)
class FeatureSchema:
    """The type and width of one feature, as observed in data or declared by a schema.

    Attributes:
        widths: the fewest and the most values in the rows that have any; `()` if none has.
        present: the rows that have values.
        inexact: an integer that float32 would change, if there is one.
        required: whether the schema demands it in every row; None without a schema.
        varies: whether the schema leaves its width open.
    """

    kind: str | None = None
    widths: tuple[int, ...] = ()
    present: int = 0
    inexact: int | None = None
    has_nan: bool = False
    required: bool | None = None
    varies: bool = False

    @classmethod
    def of(cls, column: Column) -> "FeatureSchema":
        lengths = column.lengths[:1] if column.width else column.lengths[column.lengths > 0]
        if not len(lengths):
            return cls(column.kind)
        inexact = first_inexact(column.numpy()) if column.kind == "int" else None
        present = column.rows if column.width else len(lengths)
        has_nan = column.kind == "float" and bool(column.is_missing().any())
        return cls(column.kind, (int(lengths.min()), int(lengths.max())), present, inexact, has_nan)

    def merged(self, other: "FeatureSchema", name: str) -> "FeatureSchema":
        if self.kind and other.kind and self.kind != other.kind:
            raise two_types(name, self.kind, other.kind)
        widths = self.widths + other.widths
        return FeatureSchema(
            self.kind or other.kind,
            (min(widths), max(widths)) if widths else (),
            self.present + other.present,
            self.inexact or other.inexact,
            self.has_nan or other.has_nan,
            other.required if self.required is None else self.required,
            self.varies or other.varies,
        )

    @property
    def width(self) -> int | None:
        """The number of values in each row that has any, or None if that varies."""
        return None if len(set(self.widths)) > 1 else max(self.widths, default=1)


def inexact(integers: np.ndarray) -> np.ndarray:
    """Returns the integers that float32 cannot hold exactly."""
    large = integers[(integers > 2**24) | (integers < -(2**24))]
    return large[is_inexact(large)]


def is_inexact(integers: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return integers.astype(np.float32).astype(np.int64) != integers


def first_inexact(integers: np.ndarray) -> int | None:
    return next(map(int, inexact(integers)), None)


@dataclasses.dataclass(frozen=True)
class Schema:
    rows: int = 0
    features: dict[str, FeatureSchema] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, table: Table) -> "Schema":
        return cls(table.rows, {name: FeatureSchema.of(c) for name, c in table.features.items()})

    @classmethod
    def from_proto(cls, schema: Any) -> "Schema":
        """Reads the types and widths that a TensorFlow Metadata schema declares."""
        features = {}
        for feature in schema.feature:
            kind = {1: "text", 2: "int", 3: "float"}.get(feature.type)
            count, shaped = feature.value_count, feature.HasField("shape")
            width = math.prod(dim.size for dim in feature.shape.dim) if shaped else count.max
            fixed = shaped or 0 < count.min == count.max
            if kind and not feature.deprecated:
                features[feature.name] = FeatureSchema(
                    kind,
                    (width, width) if fixed else (),
                    required=shaped or feature.presence.min_fraction >= 1,
                    varies=not fixed,
                )
        return cls(0, features)

    def __add__(self, other: "Schema") -> "Schema":
        if not other.features:  # As most counters have it. A copy would cost a step per feature.
            return Schema(self.rows + other.rows, self.features)
        features = dict(self.features)
        for name, feature in other.features.items():
            features[name] = features.get(name, FeatureSchema()).merged(feature, name)
        return Schema(self.rows + other.rows, features)

    def __getitem__(self, name: str) -> FeatureSchema:
        self.require([name])
        return self.features[name]

    def describe(self) -> dict[str, Any]:
        """Lists each feature's type, its width if that is fixed, and the examples that lack it."""
        return {
            name: {"type": f.kind, "width": f.width, "missing": self.rows - f.present}
            for name, f in sorted(self.features.items())
        }

    def require(self, names: Iterable[str | None]) -> None:
        for name in names:
            if name is not None and name not in self.features:
                raise DataError(unknown("feature", name, self.features))

    def may_be_missing(self, name: str) -> bool:
        """Tells whether a feature is optional. Raises an error if a required one is missing."""
        feature = self[name]
        if feature.required and feature.present < self.rows:
            raise DataError(
                f"feature {name!r} is missing in {self.rows - feature.present:,} of "
                f"{self.rows:,} examples, but the schema requires it. Make it optional there."
            )
        return feature.required is False or feature.present < self.rows

    def conform(self, table: Table) -> Table:
        """Casts `table` to this schema's types, if that changes no value, and checks its widths."""
        changed = {}
        for name, declared in self.features.items():
            column = table[name]
            if column.kind not in (None, declared.kind):
                changed[name] = _converted(name, column, declared.kind)
            wrong = column.lengths[(column.lengths != declared.width) & (column.lengths > 0)]
            if declared.widths and len(wrong):
                raise DataError(
                    f"feature {name!r} has {wrong[0]} values, but the schema says {declared.width}."
                )
        return table.with_columns(changed) if changed else table


def _converted(name: str, column: Column, kind: str | None) -> Column:
    values = column.numpy()
    if not len(values):
        return Column.missing(column.rows, kind)
    if (column.kind, kind) == ("int", "float") and first_inexact(values) is None:
        return Column.of(values.astype(np.float32), column.rows, column.lengths)
    if (column.kind, kind) == ("float", "int") and is_whole(values).all():
        return Column.of(values.astype(np.int64), column.rows, column.lengths)
    raise DataError(
        f"feature {name!r} is {column.kind}, but the schema says {kind}, "
        "and converting it would change a value."
    )


def is_whole(floats: np.ndarray) -> np.ndarray:
    """Marks the floats that are integers within the range of int64."""
    return (floats == np.floor(floats)) & (np.abs(floats) < 2.0**63)


def single_values(name: str, column: Column) -> tuple[Column, np.ndarray]:
    """Returns a column with exactly one value in each row, and which rows had none."""
    if (most := column.lengths.max(initial=0)) > 1:
        raise DataError(f"feature {name!r} should have one value, but an example has {most}.")
    filled = column.filled(1, column.kind or "float")
    return filled, filled.is_missing() | (column.lengths == 0)


def classes_of(name: str, column: Column) -> tuple[list[str], np.ndarray]:
    """Returns the classes that occur, and each row's index among them, or -1 if it has none."""
    filled, missing = single_values(name, column)
    encoded = filled.values.filter(pa.array(~missing)).dictionary_encode()
    distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
    if filled.kind == "float" and len(wrong := distinct[~is_whole(distinct)]):
        raise DataError(
            f"{name!r} has the value {wrong[0]}, which is no class. "
            "Classes are integers, text or whole floats."
        )
    written = [class_name(value) for value in distinct]  # 0.0 and -0.0 share a spelling.
    names = {name: i for i, name in enumerate(dict.fromkeys(written))}
    codes = np.full(column.rows, -1, np.int64)
    codes[~missing] = np.array([names[name] for name in written])[encoded.indices.to_numpy()]
    return list(names), codes
