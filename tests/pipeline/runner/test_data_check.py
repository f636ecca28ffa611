"""What `run` finds out about the data before it starts TFX."""

import subprocess
import sys

import pytest

from tests.support.configs import FORECAST, REGRID, saved
from tests.support.machines import readings
from tfx_sequences import DataError
from tfx_sequences.pipeline import load_config
from tfx_sequences.pipeline._src.runner import data_check


def windows(**changes):
    return {"windows": {**FORECAST["windows"], **changes}}


@pytest.fixture
def check(tmp_path):
    def run(changes, **files):
        config = load_config(saved(tmp_path, {**FORECAST, **changes}))
        for name, text in files.items():
            (tmp_path / "more").mkdir(exist_ok=True)
            (tmp_path / "more" / name.replace("_", ".")).write_text(text)
        data_check.check_data(config, tmp_path / "checked")
        return (tmp_path / "checked").exists()

    return run


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(data_check, "_SMALL_BYTES", 0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"input_base": "none.csv"}}, "TableExampleGen: there is no file or folder"),
        (windows(order_by="wen"), "SequenceWindower: there is no feature 'wen'. Did you mean"),
        (windows(label="stat"), "SequenceWindower: there is no feature 'stat'"),
        ({"regrid": {**REGRID, "aggregate": {"x": "sum"}}}, "Regridder: there is no feature 'x'"),
        ({"normalize": {"features": ["state"]}}, "BatchNormalizer: there is no feature 'state'"),
    ],
)
def test_an_unknown_name_is_refused(check, any_size, changes, message):
    with pytest.raises(DataError, match=message):
        check(changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (windows(length=999), "SequenceWindower: split 'train' comes out empty: a window needs"),
        (
            {**windows(sequence_key=[]), "normalize": None},
            "SequenceWindower: the sequence has two rows at",
        ),
    ],
)
def test_a_small_table_goes_through_the_first_steps(check, changes, message):
    with pytest.raises(DataError, match=message):
        check(changes)


MORE = {"data": {"input_base": "more"}}
STATIC = windows(static_features=["site"])
LATE = "pump,when,flow,Load (%),site\n007,2025-01-01T00:00,1.5,1,a\n"
LINE = '{"pump": "007", "when": "2025-01-01T0%d:00", "flow": 1.5%s}\n'
EARLY = windows(static_features=["site"], split_at={"eval": "2024-01-10"}, max_gap="1h")


@pytest.mark.parametrize(
    ("changes", "files"),
    [
        ({"data": {"input_base": "pumps.csv", "file_name_feature": "site"}, **STATIC}, {}),
        ({"regrid": {**REGRID, "count_feature": "site"}, **STATIC}, {}),
        ({"filter": {"fn": "a.b"}, "normalize": {"features": ["made"]}}, {}),
        ({"normalize": {"features": ["calendar_hour"]}, **windows(calendar="hour")}, {}),
        ({**MORE, **EARLY}, {"a_csv": readings(), "b_csv": LATE}),
        (
            {**MORE, **EARLY},
            {"a_csv": readings(), "b_jsonl": LINE % (1, "") + LINE % (2, ', "site": "a"')},
        ),
    ],
)
def test_a_feature_may_come_from_a_later_file_or_step(check, any_size, changes, files):
    assert check(changes, **files)


@pytest.mark.parametrize("regrid", [None, {**REGRID, "step": "1d", "aggregate": {"flow": "mean"}}])
def test_later_steps_take_the_readers_zone(check, regrid):
    """Berlin's 27 October has 25 hours, which in UTC would be a gap."""
    days = [f"007,2024-10-{day} 00:00,{day}.5" for day in range(20, 32)]
    data = {"input_base": "more", "timezone": "Europe/Berlin"}
    only = {"length": 8, "horizon": 1, "features": ["flow"], "split_at": {"eval": "2024-10-30"}}
    changes = {"data": data, "regrid": regrid, "normalize": None, **windows(max_gap="1d", **only)}
    assert check(changes, a_csv="\n".join(["pump,when,flow", *days]))


def test_spans_are_left_to_the_run(check):
    spans = {"splits": [{"name": "rows", "pattern": "{SPAN}/*"}]}
    assert not check({"data": {"input_base": "none", "input_config": spans}})


def test_what_has_passed_is_not_read_again_until_it_changes(tmp_path, monkeypatch):
    config, passed = load_config(saved(tmp_path, FORECAST)), tmp_path / "checked"
    data_check.check_data(config, passed)
    with monkeypatch.context() as patch:
        patch.delattr(data_check, "TableReading")
        data_check.check_data(config, passed)
    (tmp_path / "pumps.csv").write_text(readings().replace("flow", "flux"))
    with pytest.raises(DataError, match="no feature 'flow'"):
        data_check.check_data(config, passed)


def test_run_refuses_before_it_loads_or_starts_tfx(tmp_path):
    code = (
        "import sys; from tfx_sequences.pipeline._src.cli import main;"
        "print(main(['run', 'pumps.yaml']), {'tfx', 'apache_beam'} & set(sys.modules))"
    )
    saved(tmp_path, {**FORECAST, **windows(order_by="wen")})
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.stdout == "2 set()\n"
    assert done.stderr.startswith("error: SequenceWindower: there is no feature 'wen'.")


def test_a_joined_table_gives_its_columns_and_is_checked_too(check, any_size):
    join = {"data": {"input_base": "more/sites.csv"}, "on": "pump"}
    changes = {"join": [join], **windows(static_features="height")}
    assert check(changes, sites_csv="pump,height\n007,2\n")
    with pytest.raises(DataError, match="Joiner: other: there is no feature 'pump'"):
        check(changes, sites_csv="site,height\n007,2\n")
    with pytest.raises(DataError, match="SequenceWindower: there is no feature 'height'"):
        check(changes, sites_csv="pump,depth\n007,2\n")
