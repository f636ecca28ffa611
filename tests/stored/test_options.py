"""Every released option and config key is really taken, and has the default that it had."""

import json

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.stored.support import RUNNER, SURFACE, assert_holds, find, read_json
from tfx_sequences.kubeflow import KubeflowDagRunnerConfig
from tfx_sequences.pipeline import load_config

OPTIONS = SURFACE["options"]
CONFIG = SURFACE["configs"]["most"]["given"]
# Enough for each set of options to be valid, and for each of its choices to have an effect.
GIVEN = {
    "data": {"input_base": "rows.csv"},
    "windows": {"order_by": ["t"], "length": 2, "label": "y", "horizon": 1},
    "filter": CONFIG["filter"],
    "map": {},
    "normalize": {"features": ["v"]},
    "formula": {},
    "resample": {"label": "y"},
}
WINDOWS = np.float32([[1, 2, 7, np.nan, 3], [5e-7, 1e-7, 4e-7, 9e-7, 2e-7]])


def keep_all(batch):
    return batch, True


def examples():
    return types.Channel(type=standard_artifacts.Examples)


def use(path, options):
    """Passes options to a constructor or a function, with whatever else that needs."""
    taker, name = find(path), path.removeprefix("tfx_sequences.")
    if name == "ops.normalize":
        return taker(WINDOWS, **options).values
    if name == "ops.normalize_features":
        return taker({"v": tf.constant(WINDOWS)}, ["v"], **options)["v"]
    if name == "data.normalize":
        return taker(tf.data.Dataset.from_tensors(WINDOWS), **options).get_single_element()
    if name == "layers.Normalize":
        # Outside training, scope="batch" without statistics has become an error.
        return taker(**options)(WINDOWS, training=options.get("scope") == "batch")[0]
    if name == "beam.FilterMap":
        return taker(keep_all, **options)
    if name == "TableExampleGen" or name.startswith("beam."):
        return taker(**options)
    return taker(examples=examples(), **options)


def takers(*kinds):
    return [(kind, path) for kind in kinds for path in OPTIONS[kind]["taken_by"]]


def every_choice(kind):
    choices = OPTIONS[kind]["choices"]
    return [{name: choice} for name in choices for choice in choices[name]]


@pytest.mark.parametrize(("kind", "path"), takers(*OPTIONS))
def test_every_option_and_choice_is_taken(kind, path):
    for options in [{}, *every_choice(kind)]:
        assert use(path, {**OPTIONS[kind]["defaults"], **GIVEN[kind], **options}) is not None
    with pytest.raises((TypeError, ValueError), match="no_such_option"):
        use(path, {**GIVEN[kind], "no_such_option": 1})


@pytest.mark.parametrize(("kind", "path"), takers("formula"))
def test_normalising_without_options_uses_the_released_defaults(kind, path):
    np.testing.assert_array_equal(use(path, {}), use(path, OPTIONS[kind]["defaults"]))


@pytest.mark.parametrize(("kind", "path"), takers("windows", "map", "normalize", "resample"))
def test_a_schema_is_taken(kind, path):
    channel = types.Channel(type=standard_artifacts.Schema)
    schema = schema_pb2.Schema() if ".beam." in path else channel
    assert use(path, {**GIVEN[kind], "schema": schema}) is not None


def test_beam_transforms_report_the_released_defaults(tmp_path):
    kinds = {kind: path for kind, path in takers(*OPTIONS) if ".beam." in path}
    rows = [{"t": t, "v": t * t, "y": t % 2} for t in range(5)]

    def save(report, kind):
        (tmp_path / kind).write_text(json.dumps(report))

    with beam.Pipeline(RUNNER) as pipeline:
        blocks = pipeline | beam.Create([tfxs.beam.Block.from_dicts(rows)])
        for kind, path in kinds.items():
            _, report = blocks | use(path, GIVEN[kind]).with_report()
            report | kind >> beam.Map(save, kind)
    for kind in kinds:
        expected = {**OPTIONS[kind]["defaults"], **GIVEN[kind]}
        assert_holds(read_json(tmp_path / kind)["options"], expected, kind)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("data", "TableExampleGen"),
        ("windows", "SequenceWindower"),
        ("filter", "FilterMapper"),
        ("normalize", "BatchNormalizer"),
        ("resample", "Oversampler"),
    ],
)
def test_a_component_has_its_id_and_channels(kind, name):
    schema = {} if kind == "data" else {"schema": types.Channel(type=standard_artifacts.Schema)}
    component = use(f"tfx_sequences.{name}", {**GIVEN[kind], **schema})
    channels = SURFACE["channels"][name]
    assert component.id == name
    assert_holds({k: c.type_name for k, c in component.inputs.items()}, channels["inputs"])
    assert_holds({k: c.type_name for k, c in component.outputs.items()}, channels["outputs"])


@pytest.mark.parametrize("layer", ["Normalize", "Denormalize"])
def test_a_layer_takes_the_arguments_of_keras(layer):
    made = getattr(tfxs.layers, layer)(name="mine", trainable=False, dtype="float32")
    assert (made.name, made.trainable) == ("mine", False)


@pytest.mark.parametrize("backend", SURFACE["commands"]["compile"]["required"]["--backend"])
def test_the_kubeflow_runner_takes_its_backends_and_resources(backend):
    nodes = SURFACE["configs"]["most"]["loaded"]["kubeflow"]["nodes"]
    assert KubeflowDagRunnerConfig(image="image", backend=backend, nodes={"*": nodes["Pusher"]})


@pytest.mark.parametrize("name", SURFACE["configs"])
def test_a_config_takes_every_key_and_fills_in_the_released_defaults(name):
    given, loaded = (SURFACE["configs"][name][key] for key in ("given", "loaded"))
    assert_holds(load_config(given), loaded, "config")
    assert_holds(load_config(loaded), loaded, "config")


@pytest.mark.parametrize("section", ["data", "windows", "normalize"])
def test_a_config_takes_every_choice(section):
    for choice in every_choice(section):
        config = load_config({**CONFIG, section: {**CONFIG[section], **choice}})
        assert_holds(config, {section: choice})


@pytest.mark.parametrize(("task", "metrics"), SURFACE["config_choices"]["metrics_by_task"].items())
def test_a_config_takes_every_task_and_metric(task, metrics):
    target = {"target": "v"} if task == "forecast" else {}
    keys = {"task": {"type": task, **target}, "thresholds": {name: {"min": 1} for name in metrics}}
    assert_holds(load_config({**CONFIG, **keys}), keys)


@pytest.mark.parametrize(("key", "choices"), SURFACE["config_choices"]["toleration"].items())
def test_a_config_takes_every_toleration(key, choices):
    keys = {"kubeflow": {"nodes": {"*": {"tolerations": [{key: choice} for choice in choices]}}}}
    assert_holds(load_config({**CONFIG, **keys}), keys)
