"""Signatures, option models and docstrings agree, and type checkers can read the signatures."""

import inspect
import os
import pydoc
import re
import shutil
import subprocess
import sys
import typing
import zipfile

import docstring_parser
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.orchestration.data_types import RuntimeParameter
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support import ROOT, pages
from tfx_sequences import beam, data, layers, ops
from tfx_sequences._src.options.filter_map import FilterMapOptions, MapOptions
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.options.normalize import Formula, NormalizeOptions
from tfx_sequences._src.options.predict import BulkPredictOptions
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.resample import RebalanceOptions, ResampleOptions
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.options.window import DatasetWindowOptions, WindowOptions
from tfx_sequences._src.tfx.component import Component, read_options

# Each with its model, and the arguments that are not the model's.
MODELS = {
    tfxs.BatchNormalizer: (NormalizeOptions, "examples schema statistics"),
    tfxs.SequenceWindower: (WindowOptions, "examples history schema"),
    tfxs.Oversampler: (ResampleOptions, "examples schema"),
    tfxs.FilterMapper: (FilterMapOptions, "examples schema"),
    tfxs.TableExampleGen: (TableOptions, "input_base input_config range_config"),
    tfxs.Regridder: (RegridOptions, "examples schema"),
    tfxs.Joiner: (JoinOptions, "examples other schema"),
    tfxs.BulkPredictor: (BulkPredictOptions, "examples model model_blessing others"),
    beam.Join: (JoinOptions, "schema"),
    beam.Regrid: (RegridOptions, "schema"),
    beam.Window: (WindowOptions, "schema"),
    beam.Normalize: (NormalizeOptions, "schema statistics"),
    beam.Oversample: (ResampleOptions, "schema"),
    beam.FilterMap: (MapOptions, "fn schema"),
    layers.Normalize: (Formula, "reference statistics features layer"),
    ops.normalize: (Formula, "values reference mask"),
    ops.normalize_features: (Formula, "batch features reference known_future statistics"),
    data.normalize: (
        Formula,
        "dataset features reference known_future statistics targets with_statistics",
    ),
    data.window: (DatasetWindowOptions, "dataset key time"),
    data.rebalance: (RebalanceOptions, "dataset label"),
}
COMPONENTS = [
    public for public in MODELS if inspect.isclass(public) and issubclass(public, Component)
]
WITHOUT_MODELS = [
    beam.ReadExamples,
    beam.WriteExamples,
    beam.ToBlocks,
    ops.denormalize,
    *(getattr(data, name) for name in data.__all__ if getattr(data, name) not in MODELS),
]


def full_name(public):
    return f"{public.__module__.removeprefix('tfx_sequences.')}.{public.__name__}"


def function_of(public):
    return public.__init__ if inspect.isclass(public) else public


def parameters(public):
    found = inspect.signature(function_of(public)).parameters
    return {name: parameter for name, parameter in found.items() if name != "self"}


def choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    return set().union(*map(choices, typing.get_args(annotation)))


@pytest.mark.parametrize("public", MODELS, ids=full_name)
def test_a_signature_has_its_models_options_defaults_and_choices(public):
    model, others = MODELS[public]
    found, hints = parameters(public), typing.get_type_hints(function_of(public))
    assert set(found) == {*model.model_fields, *others.split()}
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        assert found[name].default == (inspect.Parameter.empty if field.is_required() else default)
        assert choices(hints[name]) == choices(field.annotation)
        assert hints[name] is not typing.Any


def explained_by(public):
    found = docstring_parser.parse(public.__doc__, docstring_parser.Style.GOOGLE).params
    return {param.arg_name.lstrip("*"): param.description for param in found}


@pytest.mark.parametrize("public", [*MODELS, *WITHOUT_MODELS], ids=full_name)
def test_every_argument_has_a_type_and_is_explained_here_or_by_the_linked_component(public):
    own, found = explained_by(public), parameters(public)
    assert list(own) == [name for name in found if name in own]
    assert all(description.endswith(".") for description in own.values())
    explained = set(own)
    if public not in COMPONENTS:
        for component in COMPONENTS:
            if f"[tfx_sequences.{component.__name__}]" in public.__doc__:
                explained.update(explained_by(component))
    shown = pydoc.render_doc(public, renderer=pydoc.plaintext)
    for name, parameter in found.items():
        assert name in explained
        assert parameter.annotation is not inspect.Parameter.empty
        assert str(parameter) in shown


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: beam.Window(order_by="t", lenght=3), "no option 'lenght'. Did you mean 'length'"),
        (lambda: beam.Window(order_by="t"), "SequenceWindower: length is required."),
        (lambda: beam.Window(), "length is required.\norder_by is required."),
        (lambda: beam.FilterMap(len, schema="schema.pbtxt"), "a Schema proto, not str"),
        (lambda: beam.FilterMap(len, per_row=True), "no option 'per_row'"),
        (lambda: ops.normalize([[1]], centre="last"), "Did you mean 'center'"),
        (lambda: data.normalize(tf.data.Dataset.range(1), scale="sd"), "normalize: scale='sd'"),
    ],
)
def test_a_wrong_call_is_an_option_error(call, message):
    with pytest.raises(tfxs.OptionError, match=message):
        call()


def test_an_option_without_its_name_is_not_called_missing():
    with pytest.raises(TypeError, match="positional"):
        beam.Window(3, order_by="t")


def test_numpy_values_can_stand_beside_a_runtime_parameter():
    windower = tfxs.SequenceWindower(
        examples=types.Channel(type=standard_artifacts.Examples),
        length=RuntimeParameter("length", int),
        order_by=np.array(["t", "id"]),
        shift=np.int64(2),
    )
    options = read_options(WindowOptions, {**windower.exec_properties, "option_length": 3})
    assert (options.length, options.order_by, options.shift) == (3, ("t", "id"), 2)


@pytest.mark.parametrize("layer", [layers.Normalize, layers.Denormalize])
def test_a_layer_takes_the_arguments_of_keras(layer):
    made = layer(name="mine", trainable=False, dtype="float32")
    assert (made.name, made.trainable) == ("mine", False)


def test_a_beam_transform_takes_a_schema_proto():
    assert beam.Window(order_by="t", length=2, schema=schema_pb2.Schema())


def test_the_ops_and_the_layer_can_be_traced_by_autograph(caplog):
    @tf.function
    def centred(values):
        by_name = ops.normalize_features({"v": values}, ["v"], scale=None)["v"]
        return by_name + ops.normalize(values, center="last", scale=None).values

    assert centred(tf.constant([[1.0, 3.0]])).numpy().tolist() == [[-3.0, 1.0]]
    layer = tf.function(layers.Normalize(center="last", scale=None))
    assert layer(tf.constant([[1.0, 3.0]]))[0].numpy().tolist() == [[-2.0, 0.0]]
    assert "AutoGraph" not in caplog.text


PREAMBLE = """
from typing import Any
import tfx_sequences as tfxs
from tfx import v1 as tfx
example_gen: Any
e: Any
"""
RIGHT = """
length = tfx.dsl.experimental.RuntimeParameter("length", int, 3)
tfxs.SequenceWindower(examples=e, order_by=["t", "id"], length=length, split_at={"eval": 6})
tfxs.layers.Normalize(center="last", scale=None, name="scaled")
"""
# Only this package's own annotations are under test, and its dependencies take long to read.
MYPY_CONFIG = """
[mypy]
ignore_missing_imports = True
follow_imports = skip
[mypy-tfx_sequences.*]
follow_imports = silent
"""
WRONG = {
    'tfxs.SequenceWindower(examples=e, order_by="t", lenght=3)': 'keyword argument "lenght"',
    'tfxs.SequenceWindower(examples=e, order_by="t", length=3, align="middle")': '"align"',
    'tfxs.BatchNormalizer(examples=e, features=["v"], min_scale="1")': '"min_scale"',
    'tfxs.TableExampleGen(input_base="a", column_types={"a": "date"})': "Dict entry 0",
    'tfxs.beam.Window(order_by="t", length=3, ties="first")': '"ties"',
    'tfxs.data.normalize(e, centre="last")': 'keyword argument "centre"',
    'tfxs.layers.Normalize(centre="last")': 'keyword argument "centre"',
    "tfxs.Windower": '"Windower"',
}


def built_wheel(folder):
    """The wheel's files, unpacked into a folder as an installer would."""
    source = folder / "source"
    for name in ("components", "pipeline", "kubeflow"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = ["pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", source]
    subprocess.run([sys.executable, "-m", *build], cwd=folder, check=True, timeout=300)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.mark.extended
def test_mypy_reads_the_options_from_the_built_wheel(tmp_path):
    readme = pages.examples_of(ROOT / "README.md")[-1].code
    lines = [*(PREAMBLE + readme + RIGHT).splitlines(), *WRONG]
    (tmp_path / "user.py").write_text("\n".join(lines))
    (tmp_path / "mypy.ini").write_text(MYPY_CONFIG)
    shown = subprocess.run(
        [sys.executable, "-m", "mypy", "--cache-dir", os.devnull, "user.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(built_wheel(tmp_path))},
        capture_output=True,
        text=True,
        timeout=600,
    ).stdout
    errors = re.findall(r"^user.py:(\d+): error: (.*)", shown, re.MULTILINE)
    assert {lines[int(number) - 1] for number, _ in errors} == set(WRONG), shown
    for line, expected in WRONG.items():
        assert any(lines[int(number) - 1] == line and expected in text for number, text in errors)
