"""Builds small tables in each format, and reads their columns back."""

import io

import openpyxl
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

import tfx_sequences as tfxs

BERLIN = {"timezone": "Europe/Berlin"}


def numbered(header, *lines):
    return f"i,{header}\n" + "".join(f"{i},{line}\n" for i, line in enumerate(lines))


def read_column(lab, text, name="t", **options):
    rows = sorted(lab.tables(text, **options).rows("rows"), key=lambda row: row["i"])
    return [row.get(name, [None])[0] for row in rows]


def utc(*times):
    """Completes each of `times` with the rest of a year's first moment."""
    return [time and time + "0000-01-01T00:00:00Z"[len(time) :] for time in times]


ONE, TWO = "v\n1\n", "v\n2\n"


def as_parquet(table, **options):
    file = io.BytesIO()
    is_frame = isinstance(table, pd.DataFrame)
    parquet.write_table(
        pa.Table.from_pandas(table) if is_frame else pa.table(table), file, **options
    )
    return file.getvalue()


def as_workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def values(result, name="v"):
    return [value for row in result.values(name, "rows") for value in row]


def read_folder(lab, base, **options):
    return lab.run(tfxs.TableExampleGen, input_base=base, **options)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


PARQUET, WORKBOOK = as_parquet({"v": [1]}), as_workbook(data=[["v"], [1]])


def column(lab, *values, name="v", **options):
    return read_column(lab, numbered(name, *values), name, **options)
