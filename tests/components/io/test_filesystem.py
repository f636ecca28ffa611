"""A disk, S3 and TensorFlow's file systems behave alike."""

import gzip
import os
import subprocess
import sys
import threading

import pytest
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support import killing
from tests.support.s3 import BUCKET
from tfx_sequences._src.io import filesystem, globs

NAMES = ["a.csv", "ab.csv", ".hidden", "x/1.csv", "x/y/2.csv", "z/3", "ü +%20#/[b]*.gz"]


@pytest.fixture(params=["disk", "s3", "gcs", "ram"])
def root(request, tmp_path):
    if request.param == "s3":
        request.getfixturevalue("s3")
        return f"s3://{BUCKET}/data"
    if request.param == "gcs":
        return f"{request.getfixturevalue('gcs').bucket}/data"
    return f"{tmp_path}/data" if request.param == "disk" else f"ram://{tmp_path.name}"


def fill(root, names=NAMES):
    for name in names:
        filesystem.make_folder(os.path.dirname(f"{root}/{name}"))
        filesystem.write(f"{root}/{name}", name)
    return [f"{root}/{name}" for name in names]


def test_files_are_written_listed_moved_and_removed(root):
    paths = fill(root)
    assert filesystem.files_under(root) == filesystem.files_under(root + "/") == sorted(paths)
    assert [filesystem.read(path).decode() for path in paths] == NAMES
    assert filesystem.sizes(paths) == [len(name.encode()) for name in NAMES]
    listed = [(entry.name, entry.is_folder) for entry in filesystem.entries(f"{root}/x")]
    assert listed == [("1.csv", False), ("y", True)]
    filesystem.rename(f"{root}/a.csv", f"{root}/ab.csv")
    assert (filesystem.exists(f"{root}/a.csv"), filesystem.read(paths[1])) == (False, b"a.csv")
    for name in ("x", "ab.csv", "absent"):
        filesystem.remove(f"{root}/{name}")
    assert filesystem.files_under(root) == sorted([paths[2], *paths[5:]])
    assert filesystem.entries(f"{root}/x") == filesystem.files_under(f"{root}/x") == []


def test_a_file_seeks_unzips_and_is_named_when_absent(root):
    filesystem.make_folder(root)
    filesystem.write(path := f"{root}/a.gz", packed := gzip.compress(b"text"))
    with filesystem.reading(path) as file:
        file.seek(-4, os.SEEK_END)
        assert (file.read(), file.read(1), file.tell()) == (packed[-4:], b"", len(packed))
    with filesystem.reading(path) as file:
        assert filesystem.gunzipped(file).read() == b"text"
    assert filesystem.read_if_present(f"{root}/b") is filesystem.state(f"{root}/b") is None
    for use in (filesystem.read, lambda absent: filesystem.sizes([absent])):
        with pytest.raises(tfxs.DataError, match=f"^{root}/b: there is no such file"):
            use(f"{root}/b")


@pytest.mark.parametrize("root", ["disk", "s3"], indirect=True)
def test_patterns_match_what_tensorflow_matches(root, tmp_path):
    fill(root), fill(local := str(tmp_path / "local"))
    patterns = ["*", "a?.csv", "[^a]*", "[!a]*/*", "*/*/*", "x", "x/", "x/*.csv", "*/y", "b", "a"]
    for pattern in [*patterns, r"*/\[b]\*.gz", "a.csv/*", "[a-c]b.*"]:
        matches = tf.io.gfile.glob(f"{local}/{pattern}")
        expected = sorted(file for match in matches for file in filesystem.files_under(match))
        found = filesystem.matching(root, pattern)
        assert found == [file.replace(local, root) for file in expected], pattern


def test_a_whole_path_may_be_a_pattern(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fill(tmp_path)
    for pattern in ("a*", "x/*", "./x/*.csv", "*/1.csv", f"{tmp_path}/*/y/*", "a.csv", "b", "b/*"):
        found, expected = filesystem.expand(pattern), tf.io.gfile.glob(pattern)
        assert [*map(os.path.normpath, found)] == sorted(map(os.path.normpath, expected)), pattern


def test_sizes_are_asked_for_at_once(tmp_path, monkeypatch):
    paths, together, status = fill(tmp_path), threading.Barrier(len(NAMES)), filesystem.status
    monkeypatch.setattr(filesystem, "status", lambda *a: (together.wait(60), status(*a))[1])
    assert filesystem.sizes(paths) == [len(name.encode()) for name in NAMES]


@pytest.mark.parametrize("root", ["s3"], indirect=True)
def test_an_object_that_is_rewritten_within_a_second_is_noticed(root):
    filesystem.write(path := f"{root}/a", "1")
    with pytest.raises(tfxs.DataError, match="it changed while"), filesystem.unchanged(path):
        filesystem.write(path, "2")


@pytest.mark.parametrize("root", ["ram"], indirect=True)
def test_a_killed_writer_leaves_old_or_new_examples_in_a_scheme_of_tensorflow(root, tmp_path):
    killing.check_every_kill(root, tmp_path, killing.by_data, over_old=True)


@pytest.mark.parametrize("name", ["ab:c", "~", "not UTF-8 \udcff"], ids=ascii)
def test_a_disk_takes_any_name_and_a_removed_link_leaves_its_target(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (path,) = fill(name, ["a"])
    filesystem.rename(path, moved := f"{name}/{name}")
    for link, target in {"link": name, "broken": "absent"}.items():
        os.symlink(target, link)
        filesystem.remove(link)
    filesystem.remove("")
    assert (os.listdir(), filesystem.files_under(name)) == ([name], [moved])
    with pytest.raises(NotADirectoryError, match=r"\[Errno 20\] Not a directory: .*/b"):
        filesystem.make_folder(f"{moved}/b")
    filesystem.remove(name)
    assert os.listdir() == []


def test_an_unknown_scheme_is_named():
    with pytest.raises(tfxs.Error, match=r"nosuch://a is not a valid location: .*scheme"):
        filesystem.exists("nosuch://a")


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.csv", ["a.csv", "[a].csv"]),
        ("[a].csv", ["a.csv", "[a].csv"]),
        (r"\[a].csv", ["[a].csv"]),
        ("[^a]*", ["[a].csv"]),
        ("**/*.csv", ["a.csv", "[a].csv", "x/y/b.csv"]),
        ("x/**", ["x/y/b.csv"]),
        (".x/*", [".x/c.csv"]),
    ],
)
def test_a_shell_pattern_crosses_folders_only_with_two_stars_and_skips_hidden_names(
    pattern, matched
):
    def is_hidden(name):
        return name.startswith(".")

    paths = ["a.csv", "[a].csv", ".a.csv", "x/y/b.csv", ".x/c.csv"]
    assert [p for p in paths if globs.matches_as_in_shell(pattern, p, is_hidden)] == matched


def test_files_and_jobs_need_no_tensorflow():
    code = "import sys, tfx_sequences._src.engine.job; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], timeout=300) == b"False\n"


def test_a_pipe_is_a_file_and_a_loop_of_links_is_an_error(tmp_path):
    os.mkfifo(pipe := str(tmp_path / "pipe.csv"))
    assert filesystem.files_under(pipe) == [pipe]
    filesystem.remove(pipe)
    assert not os.path.lexists(pipe)

    os.symlink("absent", dangling := str(tmp_path / "dangling"))
    assert filesystem.status(dangling) is None
    os.symlink("loop", loop := str(tmp_path / "loop"))
    for path in (loop, f"{loop}/below"):
        with pytest.raises(tfxs.DataError, match="symbolic links"):
            filesystem.status(path)
