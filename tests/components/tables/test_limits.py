"""A table beyond a limit is refused in little memory, with advice that works."""

import gzip
import json
import subprocess
import sys

import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

import tfx_sequences as tfxs
from tests.support.lab import bag
from tfx_sequences._src.tables.readers import json_lines

READ_UNDER_A_CAP = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
from tests.support.in_memory import run_operation
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.transforms.read import TableReading
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.tables.discovery import find_tables

outcomes = {}
for path in pathlib.Path(sys.argv[1]).iterdir():
    reading = TableReading(TableOptions())
    try:
        run_operation(reading, reading.read(find_tables(str(path), "rows")[0]), ["rows"])
    except DataError as error:
        outcomes[path.name] = str(error)
print(json.dumps(outcomes))
"""


def refusals_under_a_cap(folder):
    command = [sys.executable, "-c", READ_UNDER_A_CAP, str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    return json.loads(done.stdout)


def new_keys(rows, line='{{"i": {0}, "by_id": {{"k{0}": 1}}}}\n'):
    return "".join(line.format(i) for i in range(rows))


def with_stray_cell(path, place):
    book = openpyxl.Workbook()
    for row in (["t", "v"], [1, 2.5], [2, 3.5]):
        book.active.append(row)
    book.active[place] = "x"
    book.save(path)


@pytest.mark.extended
def test_tables_beyond_the_limits_are_refused_under_a_cap_of_2_gb(tmp_path):
    with_stray_cell(tmp_path / "last.xlsx", "XFD1048576")
    with_stray_cell(tmp_path / "far.xlsx", "Z500000")
    (tmp_path / "nested.jsonl").write_text(new_keys(100_000))
    (tmp_path / "flat.jsonl").write_text(new_keys(100_000, '{{"k{0}": 1}}\n'))
    (tmp_path / "many").mkdir()
    for number in range(1100):
        (tmp_path / "many" / f"{number}.jsonl").write_text(f'{{"k{number}": 1}}')
    names = [f"c{i}" for i in range(20_001)]
    (tmp_path / "wide.csv").write_text(",".join(names) + ("\n1" + ",1" * 20_000) * 3)
    (tmp_path / "commas.csv.gz").write_bytes(gzip.compress(b"ab," * 40_000_000, 1))
    late = b"a,b\n" + b"1,2\n" * 500 + b"ab," * 40_000_000
    (tmp_path / "late.csv.gz").write_bytes(gzip.compress(late, 1))
    parquet.write_table(pa.table(dict.fromkeys(names, pa.array([1]))), tmp_path / "wide.parquet")

    outcomes = refusals_under_a_cap(tmp_path)
    assert outcomes.keys() == {path.name for path in tmp_path.iterdir()}
    for name, message in outcomes.items():
        assert ("stray cell" if name.endswith(".xlsx") else "raise max_columns") in message


@pytest.mark.extended
def test_a_row_of_countless_cells_is_named_unless_it_is_blank(tmp_path):
    cells = {"full.csv": "1,", "quoted.csv": '"x\n",', "blank.csv": ","}
    for name, cell in cells.items():
        row = cell * 900_000
        (tmp_path / name).write_text("a,b,c\n" + "1,2,3\n" * 500 + row + "\n1,2,3" * 500)

    outcomes = refusals_under_a_cap(tmp_path)
    assert outcomes.keys() == {"full.csv", "quoted.csv"}
    for message in outcomes.values():
        assert "line 502, column 4: the row has 900001 cells instead of 3" in message


@pytest.mark.parametrize("rows_above", [0, 500])
def test_the_commas_of_a_long_json_value_are_not_columns(lab, rows_above):
    value = json.dumps(["item"] * 200_000, separators=(",", ":"))
    text = "a,b\n" + "1,x\n" * rows_above + '2,"' + value.replace('"', '""') + '"\n'
    assert [value] in lab.tables(text, max_columns=2).values("b", "rows")


def test_the_advice_on_too_many_keys_can_be_followed(lab):
    files = {"a.jsonl": new_keys(1001)}
    with pytest.raises(tfxs.DataError, match=r"line 1000: .* limit of 1,000.* in columns"):
        lab.tables(files)
    assert lab.tables(files, columns="i").values("i", "rows") == [[i] for i in range(1001)]


@pytest.mark.parametrize("files", [{"a.jsonl": new_keys(2)}, {"a.csv": "i,a,b\n0,,\n1,,\n"}])
def test_max_columns_sets_the_limit(lab, files):
    with pytest.raises(tfxs.DataError, match="max_columns"):
        lab.tables(files, max_columns=2)
    assert lab.tables(files, max_columns=3).values("i", "rows") == [[0], [1]]


def test_rare_keys_are_read_in_parts(lab, monkeypatch):
    monkeypatch.setattr(json_lines, "_MOST_CELLS", 50)
    rows = lab.tables({"a.jsonl": new_keys(60, '{{"i": {0}, "k{0}": 1}}\n')}).rows("rows")
    assert bag(rows) == bag({"i": [i], f"k{i}": [1]} for i in range(60))


def test_an_open_quote_before_countless_lines_is_named(lab, tiny_blocks):
    text = "a,b\n" + "1,2\n" * 500 + '1,"' + "x,y\n" * 30_000
    with pytest.raises(tfxs.DataError, match="line 502: the row has over 100,000 bytes"):
        lab.tables(text, max_record_bytes=100_000)
