"""Examples folders that 0.2.0 wrote, with their recipes, open whole and can be built upon."""

import json
import shutil
import types

import numpy as np
import pytest
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.released.support import (
    STORED_0_2,
    assert_holds,
    read_by_tensorflow,
    read_by_us,
    read_json,
)
from tests.support import bag

EXAMPLES = STORED_0_2 / "examples"
STEPS = read_json(STORED_0_2 / "steps.json")
EVERY_STEP = [(name, kind) for name in STEPS for kind in STEPS[name]]

# Defaults that have changed on purpose: the options that give a step its result of 0.2.0.
UPGRADES = {}


def splits_in(folder):
    return sorted(path.name.removeprefix("Split-") for path in folder.glob("Split-*"))


def artifact(folder, span=0):
    examples = standard_artifacts.Examples()
    examples.uri, examples.split_names = str(folder), json.dumps(splits_in(folder))
    examples.set_int_custom_property("span", span)
    return examples


def run_step(lab, name, kind, given):
    options = {**STEPS[name][kind], **UPGRADES.get((name, kind), {})}
    return lab.run(getattr(tfxs, kind), given, **options)


def make_anew(lab, name, steps):
    """The output of the first so many steps, as today's code makes it of the same table."""
    result = None
    for kind in list(STEPS[name])[:steps]:
        result = run_step(lab, name, kind, result)
    result.examples.span = 1
    result.examples.set_int_custom_property("span", 1)
    return result.examples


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
    inputs, answers = released.pop("inputs"), released.pop("answers")
    assert_holds(recipe, released, "recipe")
    assert_holds(recipe.features, stored["features"], "features")
    for step, stored_step in zip(recipe.steps, stored["steps"], strict=True):
        assert_holds(step, {key: stored_step[key] for key in ("component", "options")})

    batch = next(iter(recipe.dataset(f"{folder}/Split-eval/*", 2, shuffle=False)))
    assert batch[0].keys() == inputs.keys()
    for role, values in inputs.items():
        np.testing.assert_array_equal(batch[0][role], np.float32(values))
    np.testing.assert_array_equal(batch[1], answers)


@pytest.mark.parametrize(("name", "kind"), EVERY_STEP)
def test_a_step_makes_of_its_stored_input_what_it_did(lab, project_0_2, name, kind):
    earlier = list(STEPS[name])[: list(STEPS[name]).index(kind)]
    result = run_step(lab, name, kind, artifact(EXAMPLES / name / earlier[-1]) if earlier else None)
    released = EXAMPLES / name / kind
    assert sorted(result.splits) == splits_in(released)
    for split in result.splits:
        assert bag(result.rows(split)) == read_by_tensorflow(released, split)
    steps = tfxs.Recipe.load(result.examples.uri).steps
    assert [step.component for step in steps] == [*earlier, kind]


@pytest.mark.parametrize("name", STEPS)
def test_a_step_reads_a_stored_span_beside_a_new_one(lab, project_0_2, name):
    *earlier, kind = list(STEPS[name])[: list(STEPS[name]).index("BatchNormalizer") + 1]
    spans = [artifact(EXAMPLES / name / earlier[-1]), make_anew(lab, name, len(earlier))]
    result = run_step(lab, name, kind, spans)
    released = read_by_tensorflow(EXAMPLES / name / kind, "train")
    assert bag(result.rows()) == bag(released * 2)
    steps = tfxs.Recipe.load(result.examples.uri).steps
    assert [step.component for step in steps] == [*earlier, kind]


@pytest.mark.parametrize("name", STEPS)
def test_a_trainer_reads_a_stored_span_beside_a_new_one(lab, project_0_2, name):
    stored = EXAMPLES / name / list(STEPS[name])[-1]
    new = make_anew(lab, name, len(STEPS[name])).uri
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
    for folder in (finished,):
        assert tfxs.Recipe.load(folder).steps == tfxs.Recipe.load(whole).steps


def test_a_component_that_was_killed_as_its_files_moved_has_lost_nothing(tmp_path):
    whole = EXAMPLES / "wells" / "BatchNormalizer"
    check_killed("BatchNormalizer", tmp_path, whole, lambda _: True)


def test_write_examples_that_was_killed_over_its_source_has_lost_nothing(tmp_path):
    source = EXAMPLES / "wells" / "SequenceWindower"
    check_killed("write_examples", tmp_path, source, lambda row: row["well"] == ["a"])
