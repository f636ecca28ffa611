"""A series that is the total of the others, as the last row of a spreadsheet often is."""

import numpy as np
import pandas as pd

from tfx_sequences._src.columnar.hashing import hash_rows
from tfx_sequences._src.errors import DataError, listed, text
from tfx_sequences.pipeline._src.init import names
from tfx_sequences.pipeline._src.init.flags import Flags, option_flag
from tfx_sequences.pipeline._src.init.layout import Layout
from tfx_sequences.pipeline._src.init.missing import missing_values_flags
from tfx_sequences.pipeline._src.init.rows import Rows

_FEWEST_PARTS = 3  # One of three series is too often the sum of two by chance.


def check_totals(layout: Layout, answer: str, flags: Flags) -> None:
    """Stops at a total among the values of a key, unless the user has declared that column."""
    rows, declared = layout.rows, flags.options.get("column_types", {})
    for name in layout.key:
        if name in declared or name == rows.file_column or rows.types[name] != "text":
            continue
        values = [text(value) for value in rows.table[name].values.unique().to_pylist()]
        totals = list(filter(names.is_total, values)) or _sums_of_others(layout, name, answer)
        if 0 < len(totals) < len(values):
            raise _question(rows, name, totals, declared)


def _sums_of_others(layout: Layout, name: str, answer: str) -> list[str]:
    """The key's value, if there is one, whose `answer` is that of all the others added up."""
    rows = layout.rows
    if rows.distinct[name] <= _FEWEST_PARTS or answer not in rows.of_type("int", "float"):
        return []
    values = pd.Series(rows.numbers_by_row(answer))
    place = [layout.time, *(other for other in layout.key if other != name)]
    together = values.groupby(hash_rows(rows.table.select(place)))
    is_half = np.isclose(2 * values, together.transform("sum"), rtol=1e-3, atol=0) & (values != 0)
    is_half &= together.transform("count") > _FEWEST_PARTS
    shares = is_half.groupby(rows.table[name].numpy()).mean()
    return [text(shares.idxmax())] if shares.max() > 0.9 else []


def _question(rows: Rows, name: str, totals: list[str], declared: dict[str, str]) -> DataError:
    as_series = option_flag("column_types", {**declared, name: "text"})
    if (parsed := rows.parsed.unpivot) and name == parsed.names_to:
        unpivot = rows.options["unpivot"]
        as_series += " " + option_flag("unpivot", unpivot)
        without = option_flag("unpivot", {**unpivot, "keep": [*parsed.keep, *totals]})
    else:
        dropping = option_flag("drop_if_missing", [*rows.parsed.drop_if_missing, name])
        without = f"{missing_values_flags(rows, totals)} {dropping}"
    return DataError(
        f"in the key {name!r}, {listed(totals, 5)} seems to be a total of other series. "
        f"To do without it, pass {without}. To keep it as a series, pass {as_series}."
    )
