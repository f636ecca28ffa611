"""TableExampleGen's options."""

import codecs
import numbers
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tfx_sequences._src.errors import OptionError, check_limit
from tfx_sequences._src.options.base import ComponentOptions, Count, Name, Names, Options, Positive
from tfx_sequences._src.options.times import Zone

ColumnType = Literal[
    "int", "float", "bool", "time", "text", "epoch_s", "epoch_ms", "epoch_us", "epoch_ns"
]
FileFormat = Literal["csv", "jsonl", "parquet", "workbook"]
AmbiguousTimes = Literal["error", "infer", "earlier", "later", "drop"]


def _codec(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("should name an encoding that Python knows") from None


def _delimiter(delimiter: str) -> str:
    if not re.fullmatch(r"[\t !#-~]|whitespace", delimiter):
        raise ValueError('should be one ASCII character other than a quote, or "whitespace"')
    return delimiter


def _below_base(pattern: str) -> str:
    if pattern.startswith("/") or ".." in pattern.split("/"):
        raise ValueError('should be a pattern below input_base, such as "*.log"')
    return pattern


def _number_as_text(value: Any) -> Any:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return str(value) if is_number else value


TextOrNumber = Annotated[str, BeforeValidator(_number_as_text)]


class Unpivot(Options):
    """Describes how the columns of a wide table become rows."""

    keep: Names = ()
    names_to: Name = "series"
    values_to: Name = "value"
    position_to: Name | None = None

    @property
    def new_columns(self) -> list[str]:
        return [name for name in (self.names_to, self.values_to, self.position_to) if name]

    @model_validator(mode="after")
    def _names_differ(self) -> "Unpivot":
        names = [*self.keep, *self.new_columns]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise OptionError(
                f"{repeated!r} would name two columns. keep, names_to, values_to and position_to "
                "should all differ."
            )
        return self


class TableOptions(ComponentOptions):
    SUBJECT = "TableExampleGen"

    file_pattern: Annotated[Name, AfterValidator(_below_base)] | None = None
    columns: Names = ()
    column_types: dict[str, ColumnType] = Field(default_factory=dict)
    column_names: Names = ()
    file_name_feature: Name | None = None
    row_number_feature: Name | None = None
    file_format: FileFormat | None = None
    sheet: TextOrNumber | None = None
    encoding: Annotated[str, AfterValidator(_codec)] | None = None
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    comment: Name | None = None
    skip_rows: Count | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    missing_values: tuple[TextOrNumber, ...] | None = None
    also_missing: tuple[Name, ...] = ()
    number_marks: Names = ()
    fill_missing: dict[Name, Annotated[TextOrNumber, Field(min_length=1)]] = Field(
        default_factory=dict
    )
    drop_if_missing: Names = ()
    time_columns: dict[Name, Annotated[Names, Field(min_length=1)]] = Field(default_factory=dict)
    time_formats: dict[str, Name] = Field(default_factory=dict)
    timezone: Zone | None = None
    ambiguous_times: AmbiguousTimes = "error"
    unpivot: Unpivot | None = None
    max_columns: Positive | None = None

    def most_columns(self, file_format: str | None = None) -> int:
        """Returns the limit on columns. It is lower for JSON Lines, where any line can add some."""
        return self.max_columns or (1_000 if file_format == "jsonl" else 20_000)

    def check_width(self, columns: int, file_format: str | None = None) -> None:
        check_limit("columns", columns, "max_columns", self.most_columns(file_format))

    @property
    def added_features(self) -> list[str]:
        """The features that no file has a column for."""
        return [name for name in (self.file_name_feature, self.row_number_feature) if name]

    @property
    def format_to_find(self) -> str | None:
        """The format of the files to read, if any option says it."""
        return self.file_format or ("workbook" if self.sheet else None)

    @property
    def declared_types(self) -> dict[str, str]:
        """`column_types`, and the type "time" for the columns that other options make times."""
        parts = {part for parts in self.time_columns.values() for part in parts}
        times = [*self.time_columns, *(name for name in self.time_formats if name not in parts)]
        return {**dict.fromkeys(times, "time"), **self.column_types}

    @property
    def columns_to_read(self) -> frozenset[str]:
        """`columns`, and the columns that other options need. It is empty if all are read."""
        if not self.columns:
            return frozenset()
        parts = [name for names in self.time_columns.values() for name in names]
        return frozenset((*self.columns, *parts, *(self.unpivot.keep if self.unpivot else ())))

    @model_validator(mode="after")
    def _all_have_an_effect(self) -> "TableOptions":
        self._only_with(self.timezone, "timezone", "ambiguous_times")
        return self
