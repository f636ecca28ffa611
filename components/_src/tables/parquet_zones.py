"""Which of a Parquet file's times have no zone. As text, they all end in `Z`."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from tfx_sequences._src.io import filesystem


def as_stored(texts: pa.Array, path: str, column: str) -> pa.Array:
    """A column's times as dates, or without their `Z`, if the file has them so."""
    with filesystem.reading(path) as file:
        schema = parquet.ParquetFile(file, pre_buffer=False).schema_arrow
    types = dict(leaf for field in schema for leaf in _leaves(field.name, field.type))
    return as_typed(texts, types.get(column, pa.null()))


def as_typed(texts: pa.Array, stored: pa.DataType) -> pa.Array:
    """The same, given the Arrow type that the times had."""
    if pa.types.is_date(stored):
        return pc.replace_substring(texts, "T00:00:00Z", "")
    if pa.types.is_timestamp(stored) and stored.tz is None:
        return pc.ascii_rtrim(texts, "Z")
    return texts


def _leaves(name: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves(f"{name}.{field.name}", field.type)
    elif hasattr(kind, "value_type"):
        yield from _leaves(name, kind.value_type)
    else:
        yield name, kind
