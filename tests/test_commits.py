"""A writer that is killed leaves old examples, new ones, or an error. `test_s3` repeats this."""

import argparse
import json
from unittest import mock

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

import tfx_sequences as tfxs
from tests import killing
from tests.killing import NEW, OLD, REFUSED, found, rows
from tests.support import LOCAL
from tfx_sequences._src.records import commits, filesystem
from tfx_sequences.pipeline._src.cli import show


def write_until_files_move(times, uri):
    with (
        mock.patch.object(filesystem, "place", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        tfxs.data.write_examples(rows(times), uri)


@pytest.mark.parametrize("over_old", [False, True])
@pytest.mark.parametrize("writer", [killing.by_data, killing.by_component, killing.by_beam])
def test_a_kill_at_any_step_leaves_no_mixture_and_a_rerun_succeeds(tmp_path, writer, over_old):
    killing.check_every_kill(f"{tmp_path}/output", tmp_path, writer, over_old)


def test_examples_written_over_their_source_are_never_lost(tmp_path):
    killing.check_rewriting_a_source(str(tmp_path))


def test_every_reader_refuses_an_unfinished_split(lab):
    given = lab.normalize(rows(OLD)).examples
    recipe = tfxs.Recipe.load(given.uri)
    write_until_files_move(NEW, given.uri)
    for read in (
        lambda: lab.normalize(given),
        lambda: beam.Pipeline(options=PipelineOptions(LOCAL)) | tfxs.beam.ReadExamples(given.uri),
        lambda: tfxs.data.read_examples(given.uri, "train"),
        lambda: recipe.dataset([f"{given.uri}/Split-*/*"], batch_size=1),
        lambda: show.main(argparse.Namespace(path=given.uri, examples=1)),
    ):
        with pytest.raises(tfxs.DataError, match=r"the writing of 'Split-.* has not finished"):
            read()


def test_a_later_write_of_one_split_leaves_the_other_unfinished_and_is_not_undone(tmp_path):
    write_until_files_move(NEW, uri := str(tmp_path))
    tfxs.data.write_examples(rows({"train": [7]}), uri)
    assert found(uri) == {"train": [7], "eval": REFUSED}
    tfxs.data.write_examples({}, uri)
    assert found(uri) == {"train": [7], "eval": NEW["eval"]}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["Split-eval", "Split-train"]
    with pytest.raises(tfxs.OptionError, match="splits"):
        tfxs.data.write_examples({}, uri)


def test_old_shards_are_not_taken_for_new_ones_that_were_deleted(tmp_path):
    tfxs.data.write_examples(rows(OLD), uri := str(tmp_path))
    write_until_files_move({"train": range(100)}, uri)
    filesystem.remove(*commits.interrupted(filesystem.entries(uri)))
    with pytest.raises(tfxs.DataError, match="was deleted before"):
        tfxs.data.write_examples({}, uri)
    tfxs.data.write_examples(rows(NEW), uri)
    assert found(uri) == NEW


@pytest.mark.parametrize("version", [None, 1, 2])
def test_a_journal_is_finished_only_if_its_version_is_known(tmp_path, version):
    write_until_files_move(NEW, uri := str(tmp_path))
    (path,) = tmp_path.glob(".*.unfinished")
    journal = json.loads(path.read_text())
    assert journal.pop("format_version") == 1
    path.write_text(json.dumps({**journal, "format_version": version} if version else journal))
    if version == 2:
        with pytest.raises(tfxs.DataError, match="newer tfx-sequences"):
            tfxs.data.write_examples({}, uri)
        path.write_text(json.dumps(journal))
    tfxs.data.write_examples({}, uri)
    assert found(uri) == NEW
