"""Parquet's types and pandas' indexes keep their meaning."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import tfx_sequences as tfxs
from tests.support.tables import BERLIN, as_parquet, utc, values


def test_parquet_times_without_a_zone_are_in_the_given_one(lab):
    noon, file = datetime.datetime.fromisoformat("2021-07-01T12:00"), io.BytesIO()
    zoned = pa.array([noon], pa.timestamp("us", "UTC"))
    parquet.write_table(pa.table({"local": [noon], "zoned": zoned, "day": [noon.date()]}), file)
    assert lab.tables({"a.parquet": file.getvalue()}, **BERLIN).rows("rows") == [
        {"local": utc("2021-07-01T10"), "zoned": utc("2021-07-01T12"), "day": utc("2021-06-30T22")}
    ]


@pytest.mark.parametrize("values_to", ["at", "local"])
def test_unpivoted_parquet_times_without_a_zone_are_in_the_given_one(lab, values_to):
    noon = datetime.datetime.fromisoformat("2021-07-01T12:00")
    zoned = pa.array([noon], pa.timestamp("us", "UTC"))
    file = as_parquet({"id": [1], "local": [noon], "zoned": zoned, "day": [noon.date()]})
    unpivot = {"keep": ["id"], "names_to": "kind", "values_to": values_to}
    rows = lab.tables({"a.parquet": file}, unpivot=unpivot, **BERLIN).rows("rows")
    assert {row["kind"][0]: row[values_to] for row in rows} == {
        "local": utc("2021-07-01T10"),
        "zoned": utc("2021-07-01T12"),
        "day": utc("2021-06-30T22"),
    }


def test_an_index_and_periods_of_pandas_are_in_the_given_zone(lab):
    frame = pd.DataFrame({"month": pd.period_range("2021-07", periods=1, freq="M")})
    file = frame.set_index(pd.DatetimeIndex(["2021-07-01T12:00"])).to_parquet()
    assert lab.tables({"a.parquet": file}, **BERLIN).rows("rows") == [
        {"index": utc("2021-07-01T10"), "month": utc("2021-06-30T22")}
    ]


def test_parquet_columns_of_one_name_are_refused(lab):
    with pytest.raises(tfxs.DataError, match=r"two columns are named 'a\.b'"):
        lab.tables({"a.parquet": as_parquet({"a.b": [2], "a": [{"b": 1}]})})


@pytest.mark.parametrize("int96", [True, False])
def test_a_parquet_time_beyond_the_range_keeps_its_value(lab, int96):
    texts = ["0001-01-01T00:00:00", "2024-01-01T00:00:00.000001", "9999-12-31T23:59:59.999999"]
    times = pa.array(map(datetime.datetime.fromisoformat, texts), pa.timestamp("us"))
    files = {"a.parquet": as_parquet({"v": times}, use_deprecated_int96_timestamps=int96)}
    with pytest.raises(tfxs.DataError, match="row 1, column 'v': '0001-01-01T00:00:00Z'"):
        lab.tables(files)
    assert values(lab.tables(files, column_types={"v": "text"})) == [f"{t}Z" for t in texts]


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ([([1000], pa.duration("ms")), ([10**9], pa.duration("ns"))], [10**9] * 2),
        ([([10**4], pa.time32("ms")), ([10**10], pa.time64("ns"))], ["00:00:10"] * 2),
        ([([1], pa.date32()), ([86400], pa.timestamp("s"))], ["1970-01-02T00:00:00Z"] * 2),
        ([([123456792.0], pa.float32())], [123456792.0]),
        ([([0.1, 123456792.0, 1e30], pa.float32())], np.float32([0.1, 123456792, 1e30]).tolist()),
        ([([2.0**60 + 256], pa.float64())], [2**60 + 256]),
        ([([decimal.Decimal("1.250")], pa.decimal128(9, 3))], [1.25]),
        ([([2**64 - 1], pa.uint64())], [str(2**64 - 1)]),
    ],
)
def test_parquet_values_do_not_depend_on_how_they_are_stored(lab, arrays, expected):
    files = {f"{i}.parquet": as_parquet({"v": pa.array(*a)}) for i, a in enumerate(arrays)}
    found = values(lab.tables(files))
    assert (found, type(found[0])) == (expected, type(expected[0]))


@pytest.mark.parametrize(
    ("index", "restored"),
    [
        (pd.RangeIndex(3), {}),
        (pd.Index([7, 2, 5]), {}),
        (pd.Index([7, 2, 5], name="k"), {"k": [2, 5, 7]}),
        (pd.Index([1, 2, 3], name="v"), {}),
        (pd.RangeIndex(10, 40, 10, name="k"), {"k": [10, 20, 30]}),
        (
            pd.date_range("2024-01-01", periods=3),
            {"index": [f"2024-01-0{day}T00:00:00Z" for day in (1, 2, 3)]},
        ),
        (
            pd.period_range("2024-01", periods=3, freq="M", name="month"),
            {"month": [f"2024-0{month}-01T00:00:00Z" for month in (1, 2, 3)]},
        ),
        (
            pd.MultiIndex.from_arrays([[1, 1, 2], ["a", "b", "c"]], names=[None, "k"]),
            {"level_0": [1, 1, 2], "k": ["a", "b", "c"]},
        ),
    ],
)
def test_an_index_of_pandas_is_restored_unless_it_numbers_rows(lab, tiny_blocks, index, restored):
    result = lab.tables({"a.parquet": as_parquet(pd.DataFrame({"v": [1, 2, 3]}, index))})
    found = {name: values(result, name) for name in result.rows("rows")[0]}
    assert found == {"v": [1, 2, 3], **restored}


def test_an_index_that_is_named_in_an_option_stays(lab):
    files = {"a.parquet": as_parquet(pd.DataFrame({"v": [1, 2]}, [7, 2]))}
    name = "__index_level_0__"
    assert values(lab.tables(files, column_types={name: "int"}), name) == [2, 7]
