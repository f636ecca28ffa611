"""BulkPredictor: its files, its report, its blessing, and the rows that it refuses."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from tfx import types
from tfx import v1 as tfx
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.lab import LOCAL, Lab
from tests.support.predicting import (
    HOUR,
    PLACE,
    START,
    Trained,
    assert_same_rows,
    table,
    values,
    windows,
)
from tests.support.stock_pipelines import run
from tfx_sequences._src.engine import memory
from tfx_sequences._src.serving import regridding, statuses

ROWS = table(8, "abc")


def only_a(rows):
    return rows, rows["k"] == "a"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Trained(Lab(tmp_path_factory.mktemp("bulk")), [windows()], ROWS)


def read(lab, rows=ROWS, **options):
    return lab.tables(rows.to_csv(index=False), **options)


def test_on_beam_every_window_gets_what_tensorflow_predicts_from_the_stored_one(model, lab):
    result = lab.predict(read(lab), model.path, all_windows=True, beam=LOCAL)
    frame = result.frame
    found = dict(zip(zip(frame.k, frame.window_end, strict=True), values(frame), strict=True))
    stored = model.on_stored_windows(ROWS)
    assert (len(found), len(stored)) == (18, 12)
    for place, expected in stored.items():
        np.testing.assert_allclose(found[place], expected, atol=1e-5)
    (file,) = Path(result.examples.uri).iterdir()
    assert file.name == "predictions-00000-of-00001.parquet"
    assert json.loads(pq.read_schema(file).metadata[b"tfx_sequences"]) == {"format_version": 1}
    assert result.examples.get_int_custom_property("predicted") == 1


def test_the_report_counts_each_kind_of_finding(model, lab):
    rows = table(8, "abcd").astype({"u": object}).drop(range(8, 14))
    rows.loc[16, "u"], rows.loc[31, "u"], rows.loc[24, "u"] = "ERR", 1e6, "bad"
    result = lab.predict(read(lab, rows), model.path)
    assert result.report["figures"] == {
        "model": model.path,
        "predictions": 3,
        "without_prediction": 1,
        "statuses": {
            "ok": 1,
            "far outside the training range": 1,
            "too few rows": 1,
            "unreadable value": 2,
        },
    }
    assert (sum(result.report["rows_in"].values()), len(result.frame)) == (26, 4)
    assert "unreadable value" in result.html


def test_every_status_in_the_manual_is_counted_by_its_kind():
    guide = (ROOT / "docs/guides/predicting.md").read_text()
    cells = re.findall(r"^\| (`.*?) \|", guide.split("| `status` has")[1], re.MULTILINE)
    words = [word for cell in cells for word in re.findall("`(.*?)`", cell)]
    counts = statuses.count_findings(np.array([f"{word}: 7" for word in words], object))
    assert (len(words), [kind for kind in counts if "7" in kind]) == (21, [])


@pytest.mark.parametrize("blessed", [[], [0], [1]])
def test_only_a_blessed_model_predicts(model, lab, blessed):
    blessings = [standard_artifacts.ModelBlessing() for _ in blessed]
    for blessing in blessings:
        blessing.set_int_custom_property("blessed", blessed[0])
    result = lab.predict(read(lab), model.path, blessing=blessings)
    files = len(list(Path(result.examples.uri).iterdir()))
    assert files == result.examples.get_int_custom_property("predicted") == sum(blessed)
    assert (result.report["figures"].get("blessed", True), "BulkPredictor" in result.html) == (
        blessed == [1],
        True,
    )


def test_a_second_attempt_leaves_none_of_the_firsts_files(model, lab):
    rows, folder = read(lab), lab.folder("predictions")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "SIZES", memory.Sizes(group=50))
        assert (
            len(list(Path(lab.predict(rows, model.path, into=folder).examples.uri).iterdir())) > 1
        )
    assert len(lab.predict(rows, model.path, into=folder).frame) == 3


def test_rows_from_a_stock_example_gen_are_read_as_in_training(model, lab):
    rows = ROWS.assign(t=ROWS.t.dt.strftime("%d %b %Y %H:%M"), u=ROWS.u.round().astype(int))
    records = rows.to_dict("records")
    result = lab.predict({"train": records[::2], "eval": records[1::2]}, model.path)
    assert_same_rows(result.frame, model.predict(rows))
    assert set(result.frame.status) == {"ok"}


def test_the_options_of_training_apply_even_if_table_example_gen_lacks_them(lab, model):
    filling = Trained(lab, [windows()], ROWS, like=model, fill_missing={"u": "2.5"})
    rows = ROWS.assign(u=ROWS.u.where(ROWS.index != 7))
    assert_same_rows(lab.predict(read(lab, rows), filling.path).frame, filling.predict(rows))


def test_large_integer_keys_are_never_rounded_and_text_is_read_as_in_training(lab, model):
    numbered = ROWS.assign(k=ROWS.k.map({"a": 5, "b": 2**53, "c": 2**53 + 1}))
    numbered["t"] = numbered.t.dt.strftime("%d/%m/%Y %H:%M")
    trained = Trained(lab, [windows()], numbered, like=model)
    rows = numbered.astype({"k": object}).assign(t=numbered.t.str.replace("30/", "04/"))
    rows.loc[0, "k"], rows.loc[1, "k"] = "5.0", None
    with pytest.raises(tfxs.DataError, match=r"'k' was int in training.*column_types"):
        lab.predict(read(lab, rows, column_types={"t": "text"}), trained.path)
    found = lab.predict(
        read(lab, rows, column_types={"k": "text", "t": "text"}), trained.path
    ).frame
    assert found.k.dropna().tolist() == [5, 2**53, 2**53 + 1]
    assert set(found.window_end.dropna().dt.month) == {3}
    assert_same_rows(found, trained.predict(rows))


@pytest.mark.parametrize(
    ("cells", "name"), [({"k": "+4930123"}, "k"), ({"u": [{"value": 4}, *ROWS.u[1:]]}, "u")]
)
def test_what_table_example_gen_has_misread_is_refused_until_it_is_text(lab, model, cells, name):
    rows = ROWS.assign(**cells)[:8]
    files = {"a.jsonl": rows.to_json(orient="records", lines=True, date_format="iso")}
    with pytest.raises(tfxs.DataError, match=f"column_types={{'{name}': \"text\"}}"):
        lab.predict(lab.tables(files), model.path)
    found = lab.predict(lab.tables(files, column_types={name: "text"}), model.path).frame
    assert_same_rows(found.drop(columns="status"), model.predict(rows).drop(columns="status"))
    assert found.status[0].startswith("ok" if name == "k" else "unreadable value")


def test_rows_may_be_chosen_by_a_filter_first(model, lab):
    assert list(lab.predict(lab.filter_map(read(lab), only_a), model.path).frame.k) == ["a"]


def test_a_part_with_too_many_steps_to_fill_is_halved(lab, model, monkeypatch):
    grid = {**PLACE, "step": "1h", "max_fill": 20}
    filled = Trained(lab, [(tfxs.Regridder, grid), windows()], ROWS, like=model)
    rows = table(12, "abcde").loc[lambda rows: rows.t.isin([START, START + 11 * HOUR])]
    expected = filled.predict(rows, all_windows=True)
    monkeypatch.setattr(regridding, "_MOST_STEPS_FILLED", 15)
    assert_same_rows(lab.predict(read(lab, rows), filled.path, all_windows=True).frame, expected)
    monkeypatch.setattr(regridding, "_MOST_STEPS_FILLED", 5)
    with pytest.raises(tfxs.DataError, match="10 empty steps would be filled"):
        lab.predict(read(lab, rows), filled.path, all_windows=True)


def test_a_classifier_has_the_same_columns_in_a_part_without_a_prediction(lab, tiny_blocks):
    rows = ROWS.assign(y=list("xyz") * 8)
    steps = [windows(targets=(), label="y", horizon=1, categorical="y")]
    classifier = Trained(lab, steps, rows, units=5)
    for options in ({}, {"top_k": 2}):
        result = lab.predict(read(lab, rows[:17]), classifier.path, **options)
        assert_same_rows(result.frame, classifier.predict(rows[:17], **options))
    assert result.report["figures"]["without_prediction"] == 1


def test_a_model_of_rows_needs_a_key_to_tell_its_predictions_apart(lab, tiny_blocks):
    rows = [{"id": n, "x": n / 2, "y": n} for n in range(20)]
    steps = [(tfxs.BatchNormalizer, {"features": ["x"], "scope": "batch"})]
    keyed = Trained(lab, steps, rows, roles={"y": "answer", "id": "key"})
    assert_same_rows(lab.predict(rows, keyed.path).frame, keyed.predict(rows))
    with pytest.raises(tfxs.DataError, match="could not be told apart"):
        lab.predict(rows, Trained(lab, steps, rows, roles={"y": "answer"}).path)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (lambda lab: lab.window(read(lab), **windows()[1]), {}, "been through a SequenceWindower"),
        (lambda lab: read(lab, timezone="Asia/Tokyo"), {}, "timezone='Asia/Tokyo', and those of"),
        (lambda lab: read(lab, ROWS.assign(k=1.1)), {}, "'k' was text in training.*column_types"),
        (lambda lab: read(lab, ROWS.drop(columns="u")), {}, "no column 'u'"),
        (lambda lab: [], {}, "no rows.*allow_empty"),
        (read, {"others": [[{"k": "a"}]]}, "this model joins no table"),
        (read, {"now": "2024-01-01"}, "only with max_age"),
        (read, {"max_age": 5}, "pass a duration"),
        (read, {"max_age": "soon"}, "max_age='soon': should be a positive number"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(model, lab, rows, options, message):
    with pytest.raises(tfxs.Error, match=f"^BulkPredictor: .*{message}"):
        lab.predict(rows(lab), model.path, into=(folder := lab.folder("out")), **options)
    assert not list(Path(folder).glob("*"))


def test_no_rows_may_be_allowed(model, lab):
    assert lab.predict([], model.path, allow_empty=True).report["rows_out"] == {"predictions": 0}


def test_others_is_a_list_of_channels():
    rows, model = (
        types.Channel(type=kind) for kind in (standard_artifacts.Examples, standard_artifacts.Model)
    )
    with pytest.raises(tfxs.OptionError, match="others should be a list"):
        tfxs.BulkPredictor(examples=rows, model=model, others=rows)
    with pytest.raises(tfxs.OptionError, match=r"model should be a channel of Model.*\['model'\]"):
        tfxs.BulkPredictor(examples=rows, model=rows)


def test_in_a_pipeline_it_is_cached_unless_its_statuses_depend_on_the_clock(model, tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)

    def nodes():
        rows = tfxs.TableExampleGen(input_base=tmp_path / "rows.csv")
        imported = tfx.dsl.Importer(model.path, standard_artifacts.Model).with_id("model")
        given = {"examples": rows.outputs["examples"], "model": imported.outputs["result"]}
        dated = tfxs.BulkPredictor(**given, max_age="1d").with_id("dated")
        return [rows, imported, tfxs.BulkPredictor(**given), dated]

    run(tmp_path / "run", nodes())
    assert {"BulkPredictor", "dated"} & set(run(tmp_path / "run", nodes())) == {"dated"}
    (folder,) = tmp_path.glob("run/**/BulkPredictor/predictions/*")
    assert_same_rows(pd.read_parquet(folder), model.predict(ROWS))
