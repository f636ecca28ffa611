"""The config that `init` writes, and what it prints. Every config is also run on its rows."""

import errno
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.init import DAYS, HOURS, advised, assert_windows, frame, save, wave
from tfx_sequences.pipeline import load_config


def test_init_prints_what_it_found(init):
    pump = frame(HOURS.delete(50))
    table = pd.concat([pump.assign(pump="a"), pump.assign(pump="b"), pump[:3].assign(pump="a")])
    found = init(save(table))
    for line in ("rows +241", "key +'pump'", "sequences +2", "ties +3", "gaps +2"):
        assert re.search(rf"^  {line}$", found.shown, re.MULTILINE)
    assert (found.config.windows.ties, found.config.regrid) == ("dedupe", None)


def test_sequences_that_end_apart_are_each_split(init):
    lives = {1: 60, 2: 100, 3: 200}
    parts = [
        pd.DataFrame({"unit": unit, "cycle": range(1, life + 1), "value": wave(life)})
        for unit, life in lives.items()
    ]
    found = init(save(pd.concat(parts)))
    blocks = found.windows.blocks
    evaluated = {w["unit"][0] for b in blocks if b.split == "eval" for w in b.to_dicts()}
    assert (found.config.windows.split_each_sequence, evaluated) == (True, set(lives))


def test_row_numbers_are_left_out_and_revenue_is_a_float(init):
    revenue = ["25000001", "25001001.25"] + [str(25_000_003 + 7 * n) for n in range(118)]
    found = init(save(pd.DataFrame({"when": HOURS, "revenue": revenue}), index=True))
    assert found.config.windows.features == ("revenue",)
    assert found.config.data.column_types == {"revenue": "float"}


def test_flags_settle_every_role(init):
    parts = [
        frame(**{"a,b": a, "c": c}, on=[0, 0, 1] * 40, n=range(120)) for a in "xy" for c in "uv"
    ]
    save(pd.concat(parts))
    found = init("t.csv", "--key", "a,b", "--key", "c", "--time", "n", "--label", "on")
    windows = found.config.windows
    assert (found.key, windows.order_by, windows.label) == (["a,b", "c"], ("n",), "on")
    save(pd.concat(parts).rename(columns={"a,b": "a"}))
    found = init("t.csv", "--key", "a,c", "--target", "n")
    assert (found.key, found.config.task.target) == (["a", "c"], "n")


def test_reader_options_are_yaml_and_users_text_stays_text(init):
    name = "é\u2028x: [1]\x85 # \U0001f600 {{ 1 }}"
    table = frame(HOURS.strftime("%H|%j|%Y")).rename(columns={"value": name})
    Path("t.log").write_text("// note\n" + table.to_csv(index=False), encoding="utf-8")
    options = ("file_pattern=*.log", "comment=//", "time_formats={when: '%H|%j|%Y'}", "delimiter=,")
    found = init(".", *(f"--option={option}" for option in (*options, "missing_values=[-999]")))
    assert (found.config.task.target, found.step) == (name, "1h")


def test_init_says_when_it_read_only_the_first_rows(init, cli, monkeypatch, tiny_blocks):
    monkeypatch.setattr("tfx_sequences.pipeline._src.init.sample.MAX_ROWS", 40)
    shown = cli("init", save(frame()))
    assert "Only the first" in shown
    assert "Only the first" in Path("t.yaml").read_text()
    assert load_config("t.yaml").windows.split_at["eval"].startswith("-")


def test_a_label_that_eval_lacks_is_not_guessed(init, refusal):
    assert init(save(frame(fault=[0, 1] * 30 + [0] * 60))).config.task.type == "forecast"
    assert "of one class" in refusal("t.csv", "--label", "fault")


@pytest.mark.parametrize(
    ("table", "flags", "advice"),
    [
        (pd.DataFrame({"a": wave(50), "b": np.arange(50) % 7 * 3 % 5}), [], "--time COLUMN"),
        (frame(HOURS.strftime("%H|%j|%Y")), [], "time_formats"),
        (frame([None] * 20 + [*HOURS[20:]]), [], "drop_if_missing"),
        (frame(), ["--key", "valu"], "Did you mean 'value'"),
        (frame(note="x"), ["--target", "note"], "--label note"),
        (frame(), ["--label", "value"], "--target value"),
        (frame(HOURS[:1]), [], "--"),
    ],
)
def test_what_init_cannot_tell_names_a_flag(refusal, table, flags, advice):
    assert advice in refusal(save(table), *flags)


def test_a_target_that_whole_sequences_lack_is_asked_for(init, refusal):
    parts = [frame(site="a", rain=np.nan), frame(site="b", rain=wave(120)).drop(columns="value")]
    message = refusal(save(pd.concat(parts)))
    found = init("t.csv", *advised(message, "them out, pass"))
    assert "'value' has no value in 1 of 2 sequences" in found.shown


@pytest.mark.parametrize("last", [{",,": list("aab") * 40}, {"note": ["a", "b", *[None] * 3] * 24}])
def test_junk_in_the_last_column_is_not_a_label(init, last):
    table = pd.DataFrame({"when": HOURS, "flow": wave(120), **last})
    assert init(save(table)).config.task.type == "forecast"


def test_comments_are_skipped_and_a_copy_of_the_time_is_not_a_target(init):
    table = pd.DataFrame({"timepoint": range(120), "age": np.arange(120) / 12, "gas": wave(120)})
    lines = table.to_csv(index=False).splitlines(keepends=True)
    Path("t.csv").write_text("".join([*lines[:50], "# Moved uphill.\n", *lines[50:]]))
    found = init("t.csv")
    assert "begin with '#' are skipped" in found.shown
    assert (found.config.windows.order_by, found.config.task.target) == (("timepoint",), "gas")
    assert len(found.histories(10, "gas")) == 111


def numbered_stores():
    return pd.concat(frame(DAYS.astype(str)).assign(store=name) for name in ("#1", "#2", "Depot"))


def test_a_spreadsheets_hashes_in_a_date_do_not_make_comments_of_rows(init):
    table = numbered_stores()[["store", "when", "value"]].reset_index(drop=True)
    table.loc[0, "when"] = "########"
    assert_windows(init(save(table)), table[1:], key="store")


def test_rows_that_begin_like_a_comment_are_kept(init):
    table = numbered_stores()[["store", "when", "value"]]
    Path("t.csv").write_text(table.to_csv(index=False) + "# Exported on Monday.\n")
    assert_windows(init("t.csv"), table, key="store")


@pytest.mark.parametrize("line", ["#checked", "#", "## Checked"])
def test_init_asks_if_no_mark_tells_the_comments_from_the_rows(refusal, line):
    table = numbered_stores()[["store", "when", "value"]]
    Path("t.csv").write_text(table.to_csv(index=False) + f"# Exported on Monday.\n{line}\n")
    assert f"line 273, column 2: the row has 1 cell instead of 3: {line!r}" in refusal("t.csv")


def test_plain_comments_of_any_kind_are_skipped(init):
    Path("t.csv").write_text(frame().to_csv(index=False) + "# Exported\n#\n## on Monday.\n")
    assert_windows(init("t.csv"), frame())


def test_a_row_that_is_commented_out_is_skipped_with_the_comments(init):
    Path("t.csv").write_text(frame().to_csv(index=False) + "# Wrong:\n#2024-03-06 00:00:00,99.0\n")
    assert_windows(init("t.csv"), frame())


def test_a_comment_above_one_files_header_costs_no_other_file_a_line(init):
    years = pd.DataFrame(np.arange(480).reshape(8, 60) / 8, columns=range(1960, 2020))
    years.insert(0, "country", range(8))
    first = Path(save(years[:4], "wide/a.csv"))
    first.write_text("# z" + ",1" * 60 + "\n" + first.read_text().replace("\n1,", "\n# a, b\n1,"))
    save(years[4:], "wide/b.csv")
    assert "sequences  8" in init("wide").shown


def test_lines_below_the_header_are_not_rows(init, refusal):
    table = pd.DataFrame({"Price": DAYS.astype(str), "Close": wave(90), "Open": wave(90, 1)})
    header, *lines = table.to_csv(index=False).splitlines(keepends=True)
    Path("t.csv").write_text("".join([header, "Ticker,ACME,ACME\n", "Date,,\n", *lines]))
    advice = re.search(r"Pass (column_names=.*\]) with (skip_rows=\d)", refusal("t.csv")).groups()
    found = init("t.csv", *(f"--option={option}" for option in advice))
    assert_windows(found, table, feature="Close")


def test_a_meter_whose_changes_are_lost_in_rounding(refusal):
    meter = [f"{12_000_000 + 0.25 * n:.2f}" for n in range(120)]
    assert "float32" in refusal(save(frame(value=meter)))


def test_integers_that_float32_would_blur(init, refusal):
    found = init(save(frame(received=1_700_000_001 + 3600 * np.arange(120) + np.arange(120) % 7)))
    assert "does not see 'received'" in found.shown
    table = frame(value=25_000_001 + 100 * np.arange(120))
    assert_windows(init("t.csv", *advised(refusal(save(table)), "is fine, pass")), table)


def test_a_full_disk_leaves_no_config_behind(init, cli, monkeypatch):
    def fill_up(path, *_, **__):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    save(frame())
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", fill_up)
        assert "t.yaml cannot be written (No space left" in cli("init", "t.csv", status=2)
    assert "Wrote t.yaml" in cli("init", "t.csv")
