"""Which of a folder's files are read as tables."""

import gzip
import os

import pytest

import tfx_sequences as tfxs
from tests.support.tables import ONE, PARQUET, TWO, WORKBOOK, read_folder, values, write
from tfx_sequences._src.tables.discovery import find_tables


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ({"a": ONE, "b": TWO, "README.txt": "About", "LICENSE": "Free"}, {}, [1, 2]),
        ({"a": ONE, "README.md": "About"}, {}, [1]),
        ({"a": ONE, "README": "About", "a.pdf": "v\n3\n"}, {}, [1]),
        ({"a": ONE, "README": "About"}, {"file_format": "csv"}, [1]),
        ({"a.txt": ONE, "readme.txt": "About"}, {}, [1]),
        ({"notes.txt": ONE}, {}, [1]),
        ({"light": "PAR1,v\n5,1\n"}, {}, [1]),
        ({"text.xls": ONE}, {}, [1]),
        ({"part-0": PARQUET, "_SUCCESS": "", "_metadata": PARQUET, "s.json": "{}"}, {}, [1]),
        ({"part-0": PARQUET, "_SUCCESS": ""}, {"file_format": "parquet"}, [1]),
        ({"part-0.gz": gzip.compress(b'{"v": 1}', mtime=0), "_SUCCESS": ""}, {}, [1]),
        ({"a.csv": TWO, "b": ONE, "a.xlsx": WORKBOOK}, {}, [2]),
        ({"a.csv": TWO, "a.xlsx": WORKBOOK}, {"sheet": "data"}, [1]),
        ({"a.xlsx": WORKBOOK, "~$a.xlsx": "lock", "README.txt": "About"}, {}, [1]),
        ({"a.log": ONE, "b.csv": TWO, "c/d.log": TWO}, {"file_pattern": "*.log"}, [1]),
        ({"a.log": ONE, "c/d.log": TWO, ".e/f.log": TWO}, {"file_pattern": "**/*.log"}, [1, 2]),
        ({"a.bin": PARQUET, "b.csv": TWO, "_SUCCESS": "x"}, {"file_pattern": "*"}, [1, 2]),
        ({"_raw/a.csv": ONE, "b.csv": TWO}, {"file_pattern": "_raw/*"}, [1]),
        ({"a.csv": ONE, "metadata/b.csv": TWO}, {}, [1, 2]),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_the_data_is_found_among_other_files(lab, files, options, expected):
    assert values(lab.tables(files, **options)) == expected


def test_a_pattern_lists_what_it_leaves_out(lab):
    files = {"a.log": ONE, "b/c.csv": TWO}
    figures = lab.tables(files, file_pattern="*.log").report["figures"]
    assert figures["passed_over"] == {"b/c.csv": "not in file_pattern"}
    figures = lab.tables(files, file_pattern="b//*.csv").report["figures"]
    assert figures["passed_over"] == {"a.log": "not in file_pattern"}
    with pytest.raises(tfxs.DataError, match=r"file_pattern='\*.csv' matches no file.*'b/c.csv'"):
        lab.tables(files, file_pattern="*.csv")


@pytest.mark.parametrize("name", ["data[1]", "a*b", "{x}$"])
def test_a_folders_name_is_not_a_pattern(lab, tmp_path, name):
    write(tmp_path / "data1", {"day-9/a.csv": "v\n9\n"})
    base = write(tmp_path / name, {"day-1/a.csv": ONE, "day-2/a.csv": TWO, "day-2/b.csv": ONE})
    assert values(read_folder(lab, base)) == [1, 1, 2]
    config = {"splits": [{"name": "rows", "pattern": "day-{SPAN}/*"}]}
    assert values(read_folder(lab, base, input_config=config, file_pattern="a.*")) == [2]


def test_each_file_is_read_once_under_its_own_name(lab, tmp_path):
    base = write(tmp_path / "in" / "data", {"2024/a.csv": ONE, ".store/blob": TWO})
    write(tmp_path / "in", {"beside.csv": ONE})
    links = {"0": "2024", "2024/loop": "..", "up": "..", "1.csv": "2024/a.csv", "self": "self"}
    for name, target in {**links, "b.csv": ".store/blob"}.items():
        (base / name).symlink_to(target)
    assert values(read_folder(lab, base, file_name_feature="f"), "f") == ["2024/a.csv", "b.csv"]
    assert values(read_folder(lab, base, file_pattern="0/*.csv")) == [1]
    config = {"splits": [{"name": "rows", "pattern": "[02]*/*.csv"}]}
    assert values(read_folder(lab, base, input_config=config)) == [1]
    (base / "c.csv").symlink_to("gone")
    with pytest.raises(tfxs.DataError, match=r"c\.csv: the link leads to no file"):
        read_folder(lab, base)


@pytest.mark.parametrize("config", [None, {"splits": [{"name": "rows", "pattern": "*.csv"}]}])
def test_a_name_that_is_not_utf8_matters_only_for_a_table(lab, tmp_path, config):
    base = write(tmp_path / "data", {"a.csv": ONE, os.fsdecode(b"caf\xe9.pdf"): ""})
    assert values(read_folder(lab, base, input_config=config)) == [1]
    write(base, {os.fsdecode(b"caf\xe9.csv"): TWO})
    with pytest.raises(tfxs.DataError, match=r"caf\\xe9\.csv: the name is not UTF-8"):
        read_folder(lab, base, input_config=config)


@pytest.mark.parametrize("below", ["", "t", "t/data/k=1"])
@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(tmp_path, log, kind, below):
    write(tmp_path, {f"t/{log}": "{}", "t/data/k=1/a.parquet": ""})
    with pytest.raises(tfxs.DataError, match=f"/t/ is an? {kind} table"):
        find_tables(str(tmp_path / below), "rows")


def test_input_config_gives_splits_and_the_newest_span(lab):
    files = {f"day-{n}/{s}/a.csv": f"v\n{n}\n" for n in (1, 2) for s in ("train", "eval")}
    splits = [{"name": s, "pattern": f"day-{{SPAN}}/{s}/*"} for s in ("train", "eval")]
    result = lab.tables(files, input_config={"splits": splits}, file_name_feature="file")
    assert (result.splits, result.examples.span) == (["train", "eval"], 2)
    assert result.rows("eval") == [{"v": [2], "file": ["a.csv"]}]

    first = {"static_range": {"start_span_number": 1, "end_span_number": 1}}
    assert lab.tables(files, input_config={"splits": splits}, range_config=first).values("v") == [
        [1]
    ]
