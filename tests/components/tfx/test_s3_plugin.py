"""TFX's own file functions on `s3://`."""

import pytest
from tfx.dsl.io import fileio
from tfx.utils import io_utils

import tfx_sequences as tfxs
from tests.support.s3 import BUCKET
from tfx_sequences._src.io.clients import StoreError
from tfx_sequences._src.tfx import table_inputs


def test_tfx_handles_files_in_a_bucket_as_it_does_on_a_disk(s3, tmp_path):
    def work(root):
        io_utils.write_string_file(f"{root}/a/b/text", "ü\n")
        fileio.makedirs(empty := f"{root}/empty")
        assert (fileio.isdir(empty), fileio.listdir(empty)) == (True, [])
        fileio.rmtree(empty)
        assert not fileio.exists(empty)
        with fileio.open(f"{root}/a/b/text", "a") as file:
            file.write(b"more")
        io_utils.copy_dir(f"{root}/a", f"{root}/c")
        fileio.rename(f"{root}/c/b", f"{root}/c/d")
        fileio.rmtree(f"{root}/a")
        for absent in (fileio.rmtree, fileio.remove, fileio.listdir, fileio.stat):
            with pytest.raises(fileio.NotFoundError):
                absent(f"{root}/a")
        return (
            [(top.removeprefix(root), sorted(d), f) for top, d, f in sorted(fileio.walk(root))],
            [path.removeprefix(root) for path in fileio.glob(f"{root}/*/*/t*")],
            io_utils.read_string_file(f"{root}/c/d/text"),
            fileio.stat(f"{root}/c/d/text").length,
        )

    assert tfxs.SequenceWindower  # Loading any component gives TFX the scheme.
    assert work(f"s3://{BUCKET}/root") == work(str(tmp_path))


def test_a_store_that_refuses_the_search_for_spans_is_no_fault_in_the_data(s3):
    """Kubeflow's pods retry after a store's error, but not after a `DataError`."""
    config = '{"splits": [{"name": "rows", "pattern": "span-{SPAN}/*"}]}'
    assert tfxs.TableExampleGen  # Loading any component gives TFX the scheme.
    with pytest.raises(StoreError):
        table_inputs.select({"input_base": "s3://no-such-bucket/in", "input_config": config})
    with pytest.raises(tfxs.DataError, match="Cannot find matching"):
        table_inputs.select({"input_base": f"s3://{BUCKET}/in", "input_config": config})
