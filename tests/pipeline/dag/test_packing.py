"""Where a config's pipeline packs its windows, and that this changes no figure."""

import pytest

import tfx_sequences as tfxs
from tests.support.configs import FORECAST
from tests.support.evaluation import meters
from tests.support.machines import newest, run_here
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.tfx.component import read_options
from tfx_sequences.pipeline import create_pipeline

OWN = {"model": {"run_fn": "tests.support.machines.readings"}}
FILTER = {"filter": {"fn": "tests.support.machines.readings"}}


def with_packed(config, packed):
    return {**config, "windows": {**config["windows"], "packed": packed}}


@pytest.mark.parametrize(
    ("config", "is_packed", "has_transform"),
    [
        (FORECAST, True, False),
        (with_packed(FORECAST, False), False, False),
        (FORECAST | OWN, False, True),
        (FORECAST | OWN | FILTER, True, True),
    ],
)
def test_windows_are_packed_unless_transform_reads_them(tmp_path, config, is_packed, has_transform):
    nodes = {node.id: node for node in create_pipeline(config, output_dir=tmp_path).components}
    options = read_options(WindowOptions, nodes["SequenceWindower"].exec_properties)
    assert (options.packed, "Transform" in nodes) == (is_packed, has_transform)


def test_asking_for_packed_windows_that_transform_would_read_is_an_error():
    with pytest.raises(tfxs.OptionError, match=r"windows\.packed: with your own"):
        create_pipeline(with_packed(FORECAST | OWN, True))


@pytest.mark.extended
def test_the_same_model_gets_the_same_figures_on_packed_and_on_plain_windows(tmp_path):
    config = meters(tmp_path) | {"normalize": {"features": ["load"]}}
    reports = []
    for packed in (False, True):
        reports.append(run_here(with_packed(config, packed), tmp_path / "out"))
        uri = str(newest(tmp_path / "out", "SequenceWindower/examples"))
        assert examples_folder.are_packed(examples_folder.find_split(uri, "eval")) == packed
    plain, packed = reports
    assert plain["blessed"]  # So the second run scores it too, as the last pushed model.
    for name, metric in plain["metrics"].items():
        assert packed["metrics"][name]["previous"] == pytest.approx(metric["value"], rel=1e-3)
        assert packed["metrics"][name]["baseline"] == pytest.approx(metric["baseline"], rel=1e-9)
    for report in reports:
        del report["steps"]["SequenceWindower"]["options"]["packed"]
    assert packed["steps"] == plain["steps"]
