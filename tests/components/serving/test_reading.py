"""Rows to predict from are read as those of training were, and a bad cell spoils only its row."""

import io
import json
from pathlib import Path

import pandas as pd
import pytest

import tfx_sequences as tfxs
from tfx_sequences._src.recipe.stored import Step
from tfx_sequences._src.serving.reading import UNREADABLE, RowReader

BERLIN = {"timezone": "Europe/Berlin"}


def trained(lab, files, **options):
    recipe = Path(lab.tables(files, **options).examples.uri, "recipe.json")
    return RowReader.of(Step(**json.loads(recipe.read_text())["steps"][0]), ())


def values(table, name):
    found = [row[0] if row else None for row in table[name].to_lists().to_pylist()]
    return [value.decode() if isinstance(value, bytes) else value for value in found]


def lines(*cells):
    return "i,v\n" + "".join(f'{i},"{cell}"\n' for i, cell in enumerate(cells))


def saved(tmp_path, content):
    path = tmp_path / "asked.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture(params=["file", "frame", "dicts"])
def ask(request, tmp_path):
    def read(reader, text):
        if request.param == "file":
            return reader.read(saved(tmp_path, text))
        frame = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
        return reader.read(frame if request.param == "frame" else frame.to_dict("records"))

    return read


def test_dicts_keep_long_integers_beside_missing_ones_and_may_be_nested(lab):
    reader = trained(lab, {"a.jsonl": '{"id": 1, "at": {"x": 0.5}, "v": [1.5, 2]}'})
    read = reader.read([{"id": 2**53 + 1, "at": {"x": 1}, "v": [3, 4.5]}, {"at": {"x": "ERR"}}])
    assert (values(read, "id"), values(read, "at.x")) == ([2**53 + 1, None], [1, None])
    assert read["v"].to_lists().to_pylist() == [[3, 4.5], []]
    assert values(read, UNREADABLE) == [None, "'ERR' in 'at.x' is not a number"]


@pytest.mark.parametrize(
    ("training", "asked", "expected"),
    [
        (["1.234,5", "1.250", "1.300"], ["1.250", "1.300"], [1250, 1300]),
        (["1.234,5"], [" 1.250 "], [1250]),
        (["1,234.5", "1,250"], ["1,250"], [1250]),
        (["1,5", "1,250"], ["1,250"], [1.25]),
        (["25/03/2024"], ["03/04/2024"], ["2024-04-03T00:00:00Z"]),
        (["03/25/2024"], ["03/04/2024"], ["2024-03-04T00:00:00Z"]),
        (["2024-03-25 08:00-08:15"], ["2024-03-25 08:00-09:00"], ["2024-03-25T08:00:00Z"]),
        (["007", "a"], ["12"], ["12"]),
        (["None", "Leak"], ["None", "NA", ""], ["None", "NA", None]),
        (["1.5"], ["NA", "2"], [None, 2]),
    ],
)
def test_what_training_decided_holds(lab, ask, training, asked, expected):
    table = ask(trained(lab, lines(*training)), lines(*asked))
    assert values(table, "v") == expected
    assert UNREADABLE not in table.columns


def test_each_column_keeps_its_own_order_of_day_and_month(lab, ask):
    table = ask(trained(lab, "a,b\n25/03/2024,03/25/2024\n"), "a,b\n03/04/2024,03/04/2024\n")
    assert [values(table, name)[0][:10] for name in "ab"] == ["2024-04-03", "2024-03-04"]


@pytest.mark.parametrize(
    ("good", "bad", "options", "problem"),
    [
        ("1.5", "ERR", {}, "is not a number"),
        ("1.5", "1,5", {}, "is not a number"),
        ("1,5", "1.5", {}, "is not a number"),
        ("1.5", "1e60", {}, "is not a number"),
        ("7", "2.5", {}, "is not an integer"),
        ("7", "1,250", {}, "is not an integer"),
        ("7", "9" * 20, {}, "is not an integer"),
        ("true", "maybe", {}, "is not true or false"),
        ("2024-02-28", "2024-02-30", {}, "is not a clear time"),
        ("2024-02-28", "soon", {}, "is not a clear time"),
        ("2024-02-28", "03/04/2024", {}, "could have the day or the month first"),
        ("01.02.2024", "02.25.2024", {}, "is not a clear time"),
        ("24|085", "24|400", {"time_formats": {"v": "%y|%j"}}, "is not a clear time"),
        ("2021-10-31 01:00", "2021-10-31 02:30", BERLIN, "comes twice in Europe/Berlin"),
        (
            "1700000000000",
            "1700000000",
            {"column_types": {"v": "epoch_ms"}},
            "is not a number of milliseconds since 1970",
        ),
    ],
)
def test_a_cell_that_does_not_fit_is_missing_and_noted(lab, ask, good, bad, options, problem):
    reader = trained(lab, lines(good), **options)
    (alone,) = values(ask(reader, lines(good)), "v")
    table = ask(reader, lines(good, bad, "", good, bad))
    assert values(table, "v") == [alone, None, None, alone, None]
    note = f"{bad!r} in 'v' {problem}"
    assert values(table, UNREADABLE) == [None, note, None, None, note]


def test_a_frames_own_numbers_are_read_as_they_are(lab):
    reader = trained(lab, lines("1.234,5"))
    assert values(reader.read(pd.DataFrame({"v": [1.125]})), "v") == [1.125]
    table = reader.read(pd.DataFrame({"i": [1, 2, 3], "v": [1.125, "1.125", "ERR"]}))
    assert values(table, "v") == [1.125, 1125, None]
    table = reader.read(pd.DataFrame({"i": [1, 2], "v": [1.5, 1e60]}))
    assert [note is None for note in values(table, UNREADABLE)] == [True, False]


def test_a_bad_part_of_a_time_spoils_only_its_row(lab, ask):
    options = {"time_columns": {"t": ["day", "clock"]}, "time_formats": {"day": "%y/%m/%d"}}
    reader = trained(lab, "day,clock,v\n24/03/25,8:00,1\n", **options)
    table = ask(reader, "day,clock,v\n24/03/25,8:00,1\n24/13/25,8:00,2\n24/03/25,ERR,3\n")
    assert values(table, "t") == ["2024-03-25T08:00:00Z", None, None]
    assert [note is None for note in values(table, UNREADABLE)] == [True, False, False]


def test_a_file_saved_in_another_style_shows_its_own_decimal_mark(lab, tmp_path):
    reader = trained(lab, "i;v\n1;1.234,5\n")
    assert values(reader.read(saved(tmp_path, "i,v\n1,1.5\n2,1.125\n")), "v") == [1.5, 1.125]


def test_a_file_too_short_to_show_its_dialect_is_read_as_in_training(lab, tmp_path):
    head = "Site, north\nUnit, kW\nBy, Ann\ni;v\n"
    reader = trained(lab, head + "".join(f"{i};{i}\n" for i in range(20)))
    assert values(reader.read(saved(tmp_path, head + "1;5\n")), "v") == [5]
    reader = trained(lab, "a,1\nb,2\n", column_names=["k", "v"])
    assert values(reader.read(saved(tmp_path, "a|b,3\n")), "k") == ["a|b"]


def test_a_fault_of_the_whole_file_is_an_error(lab, tmp_path):
    with pytest.raises(tfxs.DataError, match="line 3, column 3: the row has 3 cells"):
        trained(lab, lines(1)).read(saved(tmp_path, "i,v\n1,2\n3,4,5\n6,7\n"))


def test_an_encoding_that_a_few_rows_do_not_show_is_that_of_training(lab, tmp_path):
    reader = trained(lab, lines("Zürich", "Köln").encode("cp1252"))
    for encoding in ("cp1252", "utf-8"):
        assert values(reader.read(saved(tmp_path, lines("ÉÈÊ€€").encode(encoding))), "v") == [
            "ÉÈÊ€€"
        ]


def test_an_hour_that_comes_twice_is_inferred_or_noted(lab, ask):
    reader = trained(lab, lines("2021-10-01 00:00"), ambiguous_times="infer", **BERLIN)
    table = ask(reader, lines(*(f"2021-10-31 0{hour}:00" for hour in "1223123")))
    assert [time and time[11:13] for time in values(table, "v")] == [
        *("23", "00", "01", "02"),
        *("23", None, "02"),
    ]
    assert values(table, UNREADABLE)[5].endswith("is in an hour that comes twice")


def test_only_the_columns_that_are_used_are_noted(lab, ask):
    reader = trained(lab, lines(1))
    reader.used = {"i"}
    assert UNREADABLE not in ask(reader, lines("ERR")).columns


def test_a_row_of_unreadable_cells_is_no_header(lab, ask):
    table = ask(trained(lab, "k,t,v\na,1,1\n"), "k,t,v\na,ERR,\nb,2,3\nc,soon,ERR\nd,4,5\n")
    assert [note is None for note in values(table, UNREADABLE)] == [False, True, False, True]


@pytest.fixture(params=["file", "frame", "dicts"])
def ask_records(request, tmp_path):
    def read(reader, records):
        if request.param == "file":
            (path := tmp_path / "asked.jsonl").write_text("\n".join(map(json.dumps, records)))
            return reader.read(path)
        return reader.read(pd.DataFrame(records) if request.param == "frame" else records)

    return read


@pytest.mark.parametrize("cell", [True, {"value": 4}])
def test_what_is_no_number_is_unreadable_and_further_columns_may_hold_anything(
    lab, ask_records, cell
):
    records = [{"i": 0, "v": 0.5, "notes": [{"a": 1}]}, {"i": 1, "v": cell}]
    read = ask_records(trained(lab, lines(0.5, 1.5)), records)
    assert values(read, "v") == [0.5, None]
    assert [note and note.endswith("is not a number") for note in values(read, UNREADABLE)] == [
        None,
        True,
    ]


def test_an_object_that_was_sometimes_null_in_training_keeps_its_columns(lab, ask_records):
    records = [{"i": 0, "at": {"x": 0.5}}, {"i": 1, "at": None}]
    read = ask_records(trained(lab, {"a.jsonl": "\n".join(map(json.dumps, records))}), records)
    assert (values(read, "at.x"), UNREADABLE in read.columns) == ([0.5, None], False)
