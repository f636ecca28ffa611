"""A program that saves a workbook's sheet as tab-separated text.

calamine holds every cell between a sheet's first and last, and aborts its process if it cannot. So
it gets a process of its own, with a limit on memory. This file imports nothing of the package.
"""

import csv
import datetime
import functools
import itertools
import json
import os
import re
import resource
import sys
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_TIMES = (datetime.datetime, datetime.time, datetime.timedelta)
_SECOND = datetime.timedelta(seconds=1)
_MOST_DRIFT = 0.2  # Seconds. A million rows of `=A2+1/24` are off by less.


def main(book_path: str, folder: str, request: dict[str, Any]) -> dict[str, Any]:
    """Writes `sheet.tsv` if exactly one sheet is meant and it fits the limits. Returns a report."""
    if sys.platform == "linux":  # macOS refuses such a limit.
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        most = request["bytes"] if hard == resource.RLIM_INFINITY else min(hard, request["bytes"])
        resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        with open(book_path, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        meant = [name for name in names if request["sheet"] in (None, name)]
        filled = [sheet for sheet in map(book.get_sheet_by_name, meant) if sheet.start is not None]
    except CalamineError as error:
        return {"damage": str(error)}
    seen: dict[str, Any] = {"names": names, "filled": [sheet.name for sheet in filled]}
    if len(filled) == 1:
        seen["rows"], seen["columns"] = filled[0].height, filled[0].width
        most_columns = min(request["columns"], request["cells"] // seen["rows"])
        if seen["columns"] <= most_columns:
            seen["heights"] = _save(filled[0], os.path.join(folder, "sheet.tsv"), request["mark"])
    return seen


def _save(sheet: CalamineSheet, path: str, mark: str) -> list[int]:
    """Writes a sheet, and returns each row's number of lines, since cells may hold line breaks."""
    heights = []
    drifting = functools.cache(lambda: _drifting_columns(sheet))
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        rows: Iterator[list[Any]] = sheet.iter_rows()
        for row in rows:
            if row.count("") == len(row):
                row = []
            for at, cell in enumerate(row):
                if (kind := type(cell)) is float:
                    row[at] = _number_text(cell, mark)
                elif kind is not str:
                    rounds = kind in _TIMES and _since_start(cell).microseconds and at in drifting()
                    row[at] = _other_text(_to_the_second(cell) if rounds else cell)
                elif "\r" in cell:
                    row[at] = cell.replace("\r\n", "\n").replace("\r", "\n")
            writer.writerow(row)
            heights.append(1 + "".join(row).count("\n"))
    return heights


def _drifting_columns(sheet: CalamineSheet) -> set[int]:
    """Returns the columns whose fractions of a second are only a formula's rounding errors."""
    last: dict[int, datetime.timedelta] = {}
    exact = set()
    for at, cell in itertools.chain.from_iterable(map(enumerate, sheet.iter_rows())):
        if isinstance(cell, _TIMES):
            time = _since_start(cell)
            step = abs(time - last.get(at, time)).total_seconds()
            if _MOST_DRIFT < time.microseconds / 1e6 < 1 - _MOST_DRIFT or 0.002 <= step < 0.5:
                exact.add(at)
            last[at] = time
    return last.keys() - exact


def _since_start(cell: Any) -> datetime.timedelta:
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell)
    return cell if isinstance(cell, datetime.timedelta) else cell - datetime.datetime.min


def _to_the_second(cell: Any) -> Any:
    """Rounds a time. A time of day becomes a duration, which looks alike but can be 24:00:00."""
    rounded = round(_since_start(cell) / _SECOND) * _SECOND
    return datetime.datetime.min + rounded if isinstance(cell, datetime.datetime) else rounded


def _number_text(number: float, mark: str) -> str:
    if number.is_integer() and abs(number) < 2**63:
        return str(int(number))
    text = repr(number)
    if text[-4:-3] == "." and _LIKE_THOUSANDS.fullmatch(text):
        text += "0"
    return text if mark == "." else text.replace(".", mark)


def _other_text(cell: Any) -> str:
    if type(cell) is not datetime.timedelta:
        return str(cell)
    minutes, seconds = divmod(abs(cell), datetime.timedelta(minutes=1))
    sign = "-" if cell.days < 0 else ""
    return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{str(seconds).removeprefix('0:00:')}"


if __name__ == "__main__":
    sys.stdout.write(json.dumps(main(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))))
