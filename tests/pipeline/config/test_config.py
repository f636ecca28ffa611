"""Loading a config, and the message for each mistake in one."""

import subprocess
import sys

import pytest
import yaml

import tfx_sequences as tfxs
from tests.support.configs import FORECAST
from tfx_sequences.pipeline import load_config, load_example


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window": {}}, "no option 'window'. Did you mean 'windows'"),
        ({"model": {"setps": 1}}, "model: there is no option 'setps'. Did you mean 'steps'"),
        ({"normalize": {"feature": ["a"]}}, "normalize: there is no option 'feature'"),
        ({"kubeflow": {"nodes": {"Trainer": {"cpus": 1}}}}, "kubeflow.nodes.Trainer: .*'cpu'"),
        ({"kubeflow": {"nodes": {"*": {"secrets": {"s": {"mnt": "/a"}}}}}}, "Did you mean 'mount'"),
        ({"model": {"steps": 0}}, "model.steps=0: should be greater"),
        ({"thresholds": {"recall": {"min": 1}}}, "no metric 'recall'.*'mae'"),
        ({"task": {"type": "forecast"}}, "task: a forecast needs a target"),
        ({"predict": {"top_k": 2}}, "predict.top_k has an effect only with"),
        ({"predict": {"max_age": "soon"}}, "predict.max_age='soon'"),
        ({"task": {"type": "binary"}}, "needs windows.label"),
        ({"windows": {"order_by": "t", "length": 1}}, "a train and an eval split"),
        ({"resample": {"label": "y", "splits": ["eval"]}}, "false metrics"),
        (
            {"data": {"input_base": "a", "input_config": {"splits": ["train"]}}},
            "input_config.splits",
        ),
        ({"windows": {**FORECAST["windows"], "features": ["x"]}}, "should hold 'flow'"),
        ({"task": {"type": "forecast", "target": "x"}}, "should be one of windows.targets"),
        (
            {"task": {"type": "binary", "label": "flow"}, "filter": {"fn": "a.b"}},
            "should not hold the label, 'flow'",
        ),
        ({"task": {**FORECAST["task"], "target": ["flow", "x"]}}, "'x' should be one of"),
        ({"task": {**FORECAST["task"], "season": 13}}, "season=13 needs a windows.length"),
        ({"task": {**FORECAST["task"], "quantiles": [0.9, 0.1]}}, "should rise"),
        ({"task": {**FORECAST["task"], "bounds": {"min": 1, "max": 0}}}, "should lie below"),
        ({"task": {"type": "regression"}}, "a regression needs windows.label"),
        ({"thresholds": {"coverage": {"min": 0.5}}}, "no metric 'coverage'"),
        ({"model": {"type": "linear", "hidden_units": [8]}}, "only with type: dense or conv"),
        ({"format_version": 2}, "from a newer tfx-sequences"),
    ],
)
def test_a_mistake_in_a_config_is_named(change, message):
    with pytest.raises(tfxs.OptionError, match=message):
        load_config({**FORECAST, **change})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nname: b", "line 2, column 1: name is set twice"),
        ("a: [", "line 1"),
        ("- a", "should hold keys"),
    ],
)
def test_broken_yaml_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(tfxs.OptionError, match=f"c.yaml: .*{message}"):
        load_config(tmp_path / "c.yaml")


def test_yaml_keeps_names_and_dates_as_users_mean_them(tmp_path):
    text = yaml.safe_dump(FORECAST).replace("- Load (%)", "- on")
    (tmp_path / "c.yaml").write_text(text)
    assert load_config(tmp_path / "c.yaml").windows.features == ("flow", "on")
    assert load_example("rain").windows.split_at == {"eval": "2013-09-01", "test": "2013-11-01"}


def test_configs_and_plans_load_without_the_heavy_libraries():
    program = """
import sys
import tfx_sequences.pipeline._src.training.plan
from tfx_sequences.pipeline import load_example

load_example("rain"), load_example("temperature")
print(sorted({"apache_beam", "keras", "tensorflow", "tfx"} & set(sys.modules)))
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120) == "[]\n"
    )
