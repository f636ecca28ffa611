"""Examples folders that 0.2.0 wrote, with their recipes, open whole and can be built upon."""

import functools
import json
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.stored.support import STORED_0_2, assert_holds, read_by_tensorflow, read_by_us, read_json
from tests.support.lab import Lab, bag

EXAMPLES = STORED_0_2 / "examples"
STEPS = read_json(STORED_0_2 / "steps.json")
EVERY_STEP = [(name, kind) for name in STEPS for kind in STEPS[name]]

# Defaults that have changed on purpose: the options that give a step its result of 0.2.0.
UPGRADES = {
    ("meters", "SequenceWindower"): {"max_gap": "none", "timezone": "UTC"},
    ("sales", "Regridder"): {"min_coverage": 0, "timezone": "UTC"},
    ("sales", "SequenceWindower"): {"timezone": "UTC"},
    ("wells", "Regridder"): {"timezone": "UTC"},
    ("valves", "TableExampleGen"): {"missing_values": ["None", "NA"]},
}


def splits_in(folder):
    return sorted(path.name.removeprefix("Split-") for path in folder.glob("Split-*"))


def artifact(folder, span=0):
    examples = standard_artifacts.Examples()
    examples.uri, examples.split_names = str(folder), json.dumps(splits_in(folder))
    examples.set_int_custom_property("span", span)
    return examples


def run_step(lab, name, kind, given, upgrades=UPGRADES):
    options = {**STEPS[name][kind], **upgrades.get((name, kind), {})}
    return lab.run(getattr(tfxs, kind), given, **options)


def as_new_span(result):
    examples = artifact(Path(result.examples.uri), span=1)
    examples.span = 1
    return examples


@pytest.fixture(scope="module")
def make_anew(tmp_path_factory):
    """Runs a chain's first `steps` steps on the stored table. Each step runs only once."""
    lab = Lab(tmp_path_factory.mktemp("anew"))

    @functools.cache
    def make(name, steps):
        given = make(name, steps - 1) if steps > 1 else None
        return run_step(lab, name, list(STEPS[name])[steps - 1], given)

    return make


@pytest.mark.parametrize(("name", "kind"), EVERY_STEP)
def test_read_examples_gives_every_example(name, kind):
    folder = EXAMPLES / name / kind
    for split in splits_in(folder):
        assert read_by_us(folder, split) == read_by_tensorflow(folder, split)


@pytest.mark.parametrize("name", STEPS)
def test_a_recipe_says_what_it_did_and_gives_the_same_batch(name):
    folder = EXAMPLES / name / list(STEPS[name])[-1]
    recipe, stored = tfxs.Recipe.load(folder), read_json(folder / "recipe.json")
    released = read_json(STORED_0_2 / "printed" / f"recipe-{name}.json")
    inputs, labels = released.pop("inputs"), released.pop("answers")
    assert_holds(recipe, released, "recipe")
    assert_holds(recipe.features, stored["features"], "features")
    for step, stored_step in zip(recipe.steps, stored["steps"], strict=True):
        assert step.component == stored_step["component"]
        for option, value in stored_step["options"].items():  # Old defaults may be spelt out too.
            assert_holds(step.options[option], value, option)

    batch = next(iter(recipe.dataset(f"{folder}/Split-eval/*", 2, shuffle=False)))
    assert batch[0].keys() == inputs.keys()
    for role, values in inputs.items():
        np.testing.assert_array_equal(batch[0][role], np.float32(values))
    np.testing.assert_array_equal(batch[1], labels)


@pytest.mark.parametrize(
    ("name", "kind"), [step for step in EVERY_STEP if step != ("sales", "Regridder")]
)
def test_a_step_turns_its_stored_input_into_its_stored_output(
    lab, make_anew, sources_0_2, name, kind
):
    earlier = list(STEPS[name])[: list(STEPS[name]).index(kind)]
    if earlier:
        result = run_step(lab, name, kind, artifact(EXAMPLES / name / earlier[-1]))
    else:
        result = make_anew(name, 1)
    released = EXAMPLES / name / kind
    assert sorted(result.splits) == splits_in(released)
    for split in result.splits:
        assert bag(result.rows(split)) == read_by_tensorflow(released, split)
    steps = tfxs.Recipe.load(result.examples.uri).steps
    assert [step.component for step in steps] == [*earlier, kind]


def test_regridder_differs_only_in_sums_of_empty_cells_and_in_its_choice_among_ties(lab):
    result = run_step(lab, "sales", "Regridder", artifact(EXAMPLES / "sales" / "TableExampleGen"))
    released = read_by_tensorflow(EXAMPLES / "sales" / "Regridder", "rows")
    old = {(*row["shop"], row["time"][0][:10]): row for row in released}
    new = {(*row["shop"], row["time"][0][:10]): row for row in bag(result.rows("rows"))}
    assert old["b", "2024-04-04"].pop("amount") == ["0f"]  # It is missing in the new row.
    for days in (old, new):
        del days["a", "2024-04-05"]["price"], days["a", "2024-04-06"]["price"]
    assert new == old


@pytest.mark.parametrize("name", STEPS)
def test_a_step_reads_a_stored_span_beside_a_new_one(lab, make_anew, sources_0_2, name):
    *earlier, kind = list(STEPS[name])[: list(STEPS[name]).index("BatchNormalizer") + 1]
    stored, new = EXAMPLES / name / earlier[-1], as_new_span(make_anew(name, len(earlier)))
    result = run_step(lab, name, kind, [artifact(stored), new])
    given = read_by_tensorflow(stored, "train") + read_by_tensorflow(Path(new.uri), "train")
    assert result.values("window_end") == sorted(row["window_end"] for row in given)
    steps = tfxs.Recipe.load(result.examples.uri).steps
    assert [step.component for step in steps] == [*earlier, kind]


@pytest.mark.parametrize("name", ["meters", "wells"])
def test_a_new_span_on_another_clock_is_not_mixed_with_a_stored_one(
    lab, make_anew, sources_0_2, name
):
    """The options are those of 0.2.0, but the calendar or the hours follow the table's zone."""
    crossing = {("meters", "SequenceWindower"): {"max_gap": "none"}}
    new = make_anew(name, 1)
    for kind in list(STEPS[name])[1:-1]:
        new = run_step(lab, name, kind, new, crossing)
    spans = [artifact(EXAMPLES / name / "SequenceWindower"), as_new_span(new)]
    with pytest.raises(tfxs.DataError, match=r"made differently.*timezone"):
        run_step(lab, name, "BatchNormalizer", spans)


# Sales are left out, since each span of them would have its own fitted statistics.
@pytest.mark.parametrize("name", ["meters", "wells", "valves"])
def test_a_trainer_reads_a_stored_span_beside_a_new_one(make_anew, sources_0_2, name):
    stored = EXAMPLES / name / list(STEPS[name])[-1]
    new = make_anew(name, len(STEPS[name])).examples.uri
    files = [f"{folder}/Split-train/*" for folder in (stored, new)]
    fn_args = types.SimpleNamespace(train_files=files, transform_graph_path=None)
    windows = tfxs.Recipe.from_fn_args(fn_args).dataset(files, batch_size=1)
    assert len(windows) == 2 * len(read_by_tensorflow(stored, "train"))


def check_killed(name, tmp_path, whole, is_kept):
    """It reads as the new examples, both as it was left and once the move has been finished."""
    finished = shutil.copytree(STORED_0_2 / "killed" / name, tmp_path / name)
    tfxs.data.write_examples({}, finished)
    for split in ("train", "eval"):
        expected = list(filter(is_kept, read_by_tensorflow(whole, split)))
        assert read_by_us(STORED_0_2 / "killed" / name, split) == expected
        assert read_by_tensorflow(finished, split) == expected
    for folder in (STORED_0_2 / "killed" / name, finished):
        assert tfxs.Recipe.load(folder).steps == tfxs.Recipe.load(whole).steps


def test_a_component_that_was_killed_as_its_files_moved_has_lost_nothing(tmp_path):
    whole = EXAMPLES / "wells" / "BatchNormalizer"
    check_killed("BatchNormalizer", tmp_path, whole, lambda _: True)


def test_write_examples_that_was_killed_over_its_source_has_lost_nothing(tmp_path):
    source = EXAMPLES / "wells" / "SequenceWindower"
    check_killed("write_examples", tmp_path, source, lambda row: row["well"] == ["a"])
