"""TableExampleGen's options."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from tfx_sequences._src.options.base import ComponentOptions, Count, Name, Names

ColumnType = Literal["int", "float", "bool", "time", "text", "epoch_s", "epoch_ms"]


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("should name an encoding that Python knows") from None


class TableOptions(ComponentOptions):
    SUBJECT = "TableExampleGen"

    column_types: dict[str, ColumnType] = Field(default_factory=dict)
    column_names: Names = ()
    file_name_feature: Name | None = None
    file_format: Literal["csv", "jsonl", "parquet"] | None = None
    encoding: Annotated[str, AfterValidator(_codec)] | None = None
    delimiter: Annotated[str, Field(pattern=r"^[\t !#-~]$")] | None = None
    skip_rows: Count | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    missing_values: tuple[str, ...] | None = None
