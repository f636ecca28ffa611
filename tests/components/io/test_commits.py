"""An interrupted writer leaves the old examples or the new ones. `test_s3` repeats this."""

import argparse
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

import tfx_sequences as tfxs
from tests.support import killing
from tests.support.killing import NEW, OLD, Killed, found, killed_after, rows
from tests.support.lab import LOCAL, parse, read_records
from tfx_sequences._src.io import commits, examples_folder, filesystem
from tfx_sequences.pipeline._src.cli import show

LATER = {split: [t + 10 for t in times] for split, times in OLD.items()}
ODD = {split: [t for t in times if t % 2] for split, times in OLD.items()}
INTERRUPTIONS = {
    "kill": {"error": Killed},
    "ctrl-c": {"error": KeyboardInterrupt},
    "full disk": {"error": OSError, "spared": ["remove"]},
}


def write_until_files_move(times, uri):
    with mock.patch.object(filesystem, "place", side_effect=Killed), pytest.raises(Killed):
        tfxs.data.write_examples(rows(times), uri)


def later(example):
    return [{**example, "t": [example["t"][0] + 10]}]


def odd(example):
    return [example] if example["t"][0] % 2 else []


def rewrite_by_data(uri, change):
    def changed(split):
        for example in tfxs.data.read_examples(uri, split).as_numpy_iterator():
            yield from change(example)

    tfxs.data.write_examples({split: changed(split) for split in OLD}, uri)


def rewrite_quickly(uri, change):
    """Like `rewrite_by_data`, but reads without tf.data, which takes long to start."""

    def changed(split):
        for table in examples_folder.read_tables(examples_folder.find_split(uri, split)):
            for example in table.to_dicts():
                yield from change(example)

    tfxs.data.write_examples({split: changed(split) for split in OLD}, uri)


def rewrite_by_beam(uri, change):
    def changed(block):
        examples = [new for example in block.to_dicts() for new in change(example)]
        return tfxs.beam.Block.from_dicts(examples, block.split)

    with beam.Pipeline(options=PipelineOptions(LOCAL)) as pipeline:
        blocks = pipeline | tfxs.beam.ReadExamples(uri) | beam.Map(changed)
        _ = blocks | tfxs.beam.WriteExamples(uri)


def found_by_tensorflow(uri):
    files = {split: read_records(f"{uri}/Split-{split}") for split in OLD}
    return {s: sorted(parse(r)["t"][0] for file in files[s] for r in file) for s in OLD}


@pytest.mark.parametrize("over_old", [False, True])
@pytest.mark.parametrize("writer", [killing.by_data, killing.by_component, killing.by_beam])
def test_a_kill_at_any_step_leaves_no_mixture_and_a_rerun_succeeds(tmp_path, writer, over_old):
    killing.check_every_kill(f"{tmp_path}/output", tmp_path, writer, over_old)


@pytest.mark.parametrize("interruption", INTERRUPTIONS)
@pytest.mark.parametrize(("change", "new"), [(later, LATER), (odd, ODD)])
def test_examples_written_over_their_source_are_old_or_new_with_a_true_recipe(
    lab, interruption, change, new
):
    source = lab.normalize(rows(OLD)).examples.uri
    recipe, states = Path(source, "recipe.json").read_bytes(), []
    for changes in itertools.count():
        uri = shutil.copytree(source, lab.folder("copy"))
        with killed_after(changes, **INTERRUPTIONS[interruption]) as struck:
            rewrite_quickly(uri, change)
        states.append(state := found(uri))
        assert state in (OLD, new), changes
        names = ["recipe.json", "recipe.outdated.json"]
        paths = {name: commits.find_file(uri, name) for name in names}
        kept = {name: filesystem.read(path) for name, path in paths.items() if path}
        assert kept == {names[state == LATER]: recipe}, changes
        if interruption == "ctrl-c":
            assert found_by_tensorflow(uri) == state, changes
        if not struck.is_set():
            break
    assert states[0] == OLD
    assert states[-3:] == [new] * 3


def test_a_second_kill_over_the_same_source_loses_nothing(tmp_path):
    tfxs.data.write_examples(rows({"train": [0], "eval": [0]}), source := str(tmp_path / "source"))
    write_until_files_move(OLD, source)
    for changes in itertools.count():
        uri = str(shutil.copytree(source, tmp_path / str(changes)))
        with killed_after(changes) as struck:
            rewrite_quickly(uri, later)
        assert found(uri) in (OLD, LATER), changes
        if not struck.is_set():
            break
    assert found_by_tensorflow(uri) == LATER
    assert sorted(os.listdir(uri)) == ["Split-eval", "Split-train"]


def test_a_source_that_fails_leaves_the_folder_as_it_was(tmp_path):
    tfxs.data.write_examples(rows(OLD), uri := str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        rewrite_by_data(uri, lambda example: later(example) * (1 // int(example["t"][0] != 5)))
    assert found_by_tensorflow(uri) == OLD
    assert sorted(os.listdir(uri)) == ["Split-eval", "Split-train"]


@pytest.mark.extended
def test_sigkill_between_two_splits_leaves_the_new_examples(tmp_path):
    tfxs.data.write_examples(rows(OLD), uri := str(tmp_path))
    program = f"""
import os, signal
from tfx_sequences import data
from tfx_sequences._src.io import filesystem

def rename(source, target, real=filesystem.rename):
    if "Split-eval" in target:
        os.kill(os.getpid(), signal.SIGKILL)
    real(source, target)

filesystem.rename = rename
splits = {{split: data.read_examples({uri!r}, split) for split in ("train", "eval")}}
data.write_examples({{k: ({{"t": e["t"] + 10}} for e in v) for k, v in splits.items()}}, {uri!r})
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert found(uri) == LATER


@pytest.mark.parametrize("rewrite", [rewrite_by_data, rewrite_by_beam])
def test_a_recipe_stays_only_while_its_steps_make_the_examples(lab, rewrite, caplog):
    uri = lab.normalize(rows(OLD)).examples.uri
    steps = tfxs.Recipe.load(uri).steps
    rewrite(uri, odd)
    assert (found_by_tensorflow(uri), tfxs.Recipe.load(uri).steps) == (ODD, steps)

    rewrite(uri, later)
    assert found_by_tensorflow(uri) == {"train": [11, 13], "eval": [15]}
    with pytest.raises(tfxs.DataError, match="has no recipe"):
        tfxs.Recipe.load(uri)
    assert "rename it back" in caplog.text
    os.rename(f"{uri}/recipe.outdated.json", f"{uri}/recipe.json")
    assert tfxs.Recipe.load(uri).steps == steps


def test_beam_asks_what_becomes_of_a_split_that_it_read_and_left_empty(tmp_path):
    def keep_early(**options):
        with beam.Pipeline(options=PipelineOptions(LOCAL)) as pipeline:
            blocks = pipeline | tfxs.beam.ReadExamples(tmp_path)
            blocks |= tfxs.beam.FilterMap(lambda b: (b, b["t"][:, 0] < 3), allow_empty=True)
            _ = blocks | tfxs.beam.WriteExamples(f"{tmp_path}/", **options)

    tfxs.data.write_examples(rows(OLD), tmp_path)
    with pytest.raises(Exception, match=r"no example came for 'eval'.* Name in splits"):
        keep_early()
    assert found_by_tensorflow(tmp_path) == OLD
    keep_early(splits="train")
    assert found_by_tensorflow(tmp_path) == {"train": [1, 2], "eval": OLD["eval"]}
    keep_early(splits=["train", "eval"])
    assert found_by_tensorflow(tmp_path) == {"train": [1, 2], "eval": []}
    assert len(filesystem.files_under(str(tmp_path))) == 2


def test_a_recipe_stays_when_windows_with_holes_and_text_are_split_anew(lab):
    table = "k,t,v,n,s\n" + "".join(f"a,{t},{t / 3},{t},x\nb,{t},,,\n" for t in range(6))
    uri = lab.window(
        lab.tables(table), sequence_key="k", length=2, static_features="n"
    ).examples.uri
    windows = tfxs.data.read_examples(uri, "rows")
    tfxs.data.write_examples({"rows": [], "train": windows.skip(3), "eval": windows.take(3)}, uri)
    assert tfxs.Recipe.load(uri).length == 2


def test_damaged_examples_beside_a_recipe_can_be_written_anew(lab):
    uri = lab.normalize(rows(OLD)).examples.uri
    next(Path(uri).glob("Split-eval/*")).write_bytes(b"cut")
    tfxs.data.write_examples(rows(NEW), uri)
    assert found(uri) == NEW
    assert sorted(os.listdir(uri)) == ["Split-eval", "Split-train", "recipe.outdated.json"]


@pytest.mark.parametrize("over_old", [False, True])
def test_every_reader_follows_a_journal_and_changes_nothing(lab, over_old, capsys):
    given = lab.normalize(rows(OLD)).examples
    if not over_old:
        shutil.rmtree(given.uri)
    with mock.patch.object(filesystem, "place", side_effect=Killed), pytest.raises(Killed):
        lab.normalize(rows(NEW), center="last", into=given.uri)
    files = filesystem.files_under(given.uri)

    assert lab.normalize(given, features=["v_scale"]).values("t") == [[11], [12]]
    assert [row["t"] for row in tfxs.data.read_examples(given.uri + "//", "train")] == [11, 12]
    with beam.Pipeline(options=PipelineOptions(LOCAL)) as pipeline:
        blocks = pipeline | tfxs.beam.ReadExamples(given.uri)
        _ = blocks | tfxs.beam.WriteExamples(copy := lab.folder("copy"))
    assert found_by_tensorflow(copy) == NEW
    recipe = tfxs.Recipe.load(given.uri).with_roles({"t": "answer"})
    assert recipe.steps[-1].options["center"] == "last"
    for splits, times in (("train", [11, 12]), ("*", [14, 15, 11, 12])):
        ((_, labels),) = recipe.dataset(f"{given.uri}/Split-{splits}/*", 9, shuffle=False)
        assert labels.numpy().ravel().tolist() == times
    show.main(argparse.Namespace(path=given.uri, examples=0))
    assert "train: 2 examples" in capsys.readouterr().out
    assert filesystem.files_under(given.uri) == files


def test_a_later_write_of_one_split_keeps_the_other_and_is_not_undone(tmp_path):
    write_until_files_move(NEW, uri := str(tmp_path))
    tfxs.data.write_examples(rows({"train": [7]}), uri)
    assert found_by_tensorflow(uri) == {"train": [7], "eval": NEW["eval"]}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Split-eval", "Split-train"]
    with pytest.raises(tfxs.OptionError, match="splits"):
        tfxs.data.write_examples({}, uri)


def test_old_shards_are_not_taken_for_new_ones_that_were_deleted(tmp_path):
    tfxs.data.write_examples(rows(OLD), uri := str(tmp_path))
    write_until_files_move({"train": range(100), "eval": range(100)}, uri)
    filesystem.remove(*commits.interrupted(uri))
    with pytest.raises(tfxs.DataError, match="was deleted before"):
        tfxs.data.write_examples({}, uri)
    for split in OLD:
        with pytest.raises(tfxs.DataError, match=r"was deleted before.*Write it again"):
            tfxs.data.read_examples(uri, split)
        tfxs.data.write_examples(rows({split: NEW[split]}), uri)
    assert found(uri) == found_by_tensorflow(uri) == NEW


@pytest.mark.parametrize("version", [None, 1, 3])
def test_a_journal_is_finished_only_if_its_version_is_known(tmp_path, version):
    write_until_files_move(NEW, uri := str(tmp_path))
    (path,) = tmp_path.glob(".*.unfinished")
    journal = json.loads(path.read_text())
    assert journal.pop("format_version") == 1
    path.write_text(json.dumps({**journal, "format_version": version} if version else journal))
    if version == 3:
        with pytest.raises(tfxs.DataError, match="newer tfx-sequences"):
            tfxs.data.write_examples({}, uri)
        path.write_text(json.dumps(journal))
    tfxs.data.write_examples({}, uri)
    assert found_by_tensorflow(uri) == NEW
