"""Users' modules: in the cache key, in the recipe, and apart from each other in one process."""

import os
import sys
import types

import pytest
import yaml
from tfx import v1 as tfx

import tfx_sequences as tfxs
from tests.support.configs import FORECAST
from tests.support.lab import parse, read_records, series
from tests.support.machines import newest
from tfx_sequences._src import package_code
from tfx_sequences._src.columnar.python_values import to_table
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences._src.serving.filters import Filter
from tfx_sequences._src.user_code import user_functions
from tfx_sequences.pipeline import create_pipeline, load_config
from tfx_sequences.pipeline._src.training import own_functions

SCALE = "def filter_map_fn(batch):\n    {}\n    return {{'v': batch['v'] * {}}}, True\n"
PLAIN = "import helper\n" + SCALE.format("pass", "helper.FACTOR")

# For each way to import it, the files beside `helper.py`.
IMPORT_STYLES = {
    "plain": {"prep.py": PLAIN},
    "inside the function": {"prep.py": SCALE.format("from helper import FACTOR", "FACTOR")},
    "by name": {
        "prep.py": "import importlib\n"
        + SCALE.format("name = 'helper'", "importlib.import_module(name).FACTOR")
    },
    "through a package": {
        "prep.py": "import units.scale\n" + SCALE.format("pass", "units.scale.FACTOR"),
        "units/__init__.py": "",
        "units/scale.py": "from .inner.deep import *",
        "units/inner/deep.py": "from helper import FACTOR",
    },
    "defined elsewhere": {"prep.py": "from other import filter_map_fn", "other.py": PLAIN},
}


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(user_functions, "_folder", None)
    yield
    user_functions._forget(["prep", "helper", "units", "other"])


def project(folder, factor, files=IMPORT_STYLES["plain"], **config):
    for name, text in {**files, "helper.py": f"FACTOR = {factor}"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (0, 0))  # Neither sizes nor times tell the edits.
    config = {**FORECAST, "filter": {"fn": "prep.filter_map_fn"}, **config}
    (folder / "p.yaml").write_text(yaml.safe_dump(config))
    return load_config(folder / "p.yaml")


def served(result):
    """The filter as a Predictor runs it, as a function of one value."""
    step = Filter(read_recipe(result.examples.uri).steps[-1])
    return lambda v: step.apply(to_table([{"t": 1, "v": v}]), {}).table.to_dicts()[0]["v"][0]


@pytest.mark.parametrize("option", ["fn", "module_file"])
@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_each_model_keeps_the_modules_that_it_was_trained_with(lab, tmp_path, style, option):
    filters = []
    for name, factor in [("a", 2), ("a", 3), ("b", 4)]:
        project(tmp_path / name, factor, IMPORT_STYLES[style])
        given = {"fn": "prep.filter_map_fn", "module_file": tmp_path / name / "prep.py"}[option]
        result = lab.run(tfxs.FilterMapper, series([10]), **{option: given})
        assert result.rows() == [{"v": [10 * factor]}]
        filters.append(served(result))
    assert [scale(1) for scale in filters] == [2, 3, 4]
    for file in [*tmp_path.glob("[ab]/**/*.py")]:
        file.unlink()
    user_functions._forget(["prep", "helper", "units", "other"])
    assert served(result)(1) == 4


def test_a_folder_that_the_module_puts_on_the_path_is_followed(lab, tmp_path):
    adding = f"import sys\nsys.path.append({str(tmp_path / 'lib')!r})\n"
    project(tmp_path / "lib", 2, {})
    project(tmp_path / "a", 0, {"prep.py": adding + PLAIN})
    (tmp_path / "a" / "helper.py").unlink()
    assert user_functions.code_at("prep.filter_map_fn").modules == {"helper.py": "FACTOR = 2"}


@pytest.mark.parametrize("first", [user_functions.code_at, user_functions.import_function])
def test_an_edit_reaches_every_module_that_has_imported_the_edited_one(tmp_path, first):
    files = {"prep.py": PLAIN, "other.py": PLAIN}
    paths = ["prep.filter_map_fn", "other.filter_map_fn"]
    project(tmp_path, 2, files)
    for path in paths:
        first(path)
    project(tmp_path, 3, files)
    for path in paths:
        user_functions.code_at(path)
        assert user_functions.import_function(path)({"v": 1}) == ({"v": 3}, True)


def test_libraries_are_not_stored(tmp_path):
    project(tmp_path, 2, {"prep.py": "import json, numpy, tfx_sequences.ops\n" + PLAIN})
    assert list(user_functions.code_at("prep.filter_map_fn").modules) == ["helper.py"]


def test_a_config_does_not_get_the_module_of_the_one_before(tmp_path):
    create_pipeline(project(tmp_path / "a", 2), output_dir=tmp_path / "out")
    with pytest.raises(tfxs.OptionError, match="No module named 'prep'"):
        create_pipeline(project(tmp_path / "b", 3, {}), output_dir=tmp_path / "out")


def test_a_notebooks_function_is_known_by_the_globals_that_it_reads(tmp_path, monkeypatch):
    project(tmp_path, 2, {})
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
    exec("import helper\nK = 1\ndef g(): return K\ndef f(): return g() * helper.X", vars(notebook))
    code = user_functions.code_at("__main__.f")
    assert user_functions.function_as_it_was("__main__.f", code) is notebook.f
    notebook.K = 5
    with pytest.raises(tfxs.OptionError, match=r"has changed .* train again"):
        user_functions.function_as_it_was("__main__.f", code)
    notebook.K = 1
    project(tmp_path, 3, {})
    assert user_functions.code_at("__main__.f").cache_key() != code.cache_key()


def test_a_scripts_function_is_stored_without_running_the_script_again(tmp_path, monkeypatch):
    project(tmp_path, 2, {"train.py": PLAIN + "if __name__ == '__main__':\n    raise SystemExit"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
        script.__file__ = str(tmp_path / "train.py")
        exec(PLAIN, vars(script))
        code = user_functions.code_at("__main__.filter_map_fn")
    project(tmp_path, 3, {})
    function = user_functions.function_as_it_was("__main__.filter_map_fn", code)
    assert function({"v": 1}) == ({"v": 2}, True)


def test_the_cache_follows_modules_data_and_this_package(tmp_path, monkeypatch):
    def pipeline(name, factor):
        project(tmp_path / name, factor)
        rows = tfxs.TableExampleGen(input_base=table)
        scaled = tfxs.FilterMapper(examples=rows.outputs["examples"], fn="prep.filter_map_fn")
        nodes = [rows, scaled]
        store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{tmp_path}/db")
        return tfx.dsl.Pipeline("p", f"{tmp_path}/artifacts", store, nodes, enable_cache=True)

    def run(pipeline):
        """The newest output's number, and its value."""
        tfx.orchestration.LocalDagRunner().run(pipeline)
        made = [path.parent for path in tmp_path.glob("artifacts/FilterMapper/examples/*/Split-*")]
        ((record,),) = read_records(max(made, key=lambda path: int(path.name)) / "Split-rows")
        return len(made), parse(record)["v"]

    def write(value):
        table.write_text(f"v\n{value}\n")
        os.utime(table, (0, 0))

    table = tmp_path / "a.csv"
    write(10)
    first, _second = pipeline("a", 2), pipeline("b", 5)
    assert run(first) == run(first) == (1, [20])
    project(tmp_path / "a", 3)
    assert run(first) == (2, [30])
    write(11)
    assert run(first) == (3, [33])
    monkeypatch.setattr("tfx_sequences._src.tfx.component.package_version", lambda: "edited")
    assert run(pipeline("a", 3)) == (4, [33])
    assert read_recipe(str(newest(tmp_path, "FilterMapper/examples"))).steps[-1].code.modules


def test_the_packages_version_follows_its_code(tmp_path, monkeypatch):
    monkeypatch.setattr(package_code, "_PARTS", ["units"])
    versions = set()
    for text in ("A = 1", "A = 2", "A = 1"):
        project(tmp_path, 1, {"units/__init__.py": "", "units/deep/a.py": text})
        versions.add(package_code.package_version.__wrapped__())
    assert len(versions) == 2


OWN = """
import helper
def preprocessing_fn(inputs): return helper.FACTOR
def run_fn(fn_args): fn_args.factor = helper.FACTOR
"""


def test_a_trainers_and_a_transforms_functions_are_their_configs_own(tmp_path):
    model = {"preprocessing_fn": "prep.preprocessing_fn", "run_fn": "prep.run_fn"}

    def settings(name, factor):
        config = project(tmp_path / name, factor, {"prep.py": OWN}, model=model, filter=None)
        nodes = {n.id: n for n in create_pipeline(config, output_dir=tmp_path / "out").components}
        given = [nodes[node].exec_properties["custom_config"] for node in ("Transform", "Trainer")]
        return list(map(yaml.safe_load, given))

    before, edited, other = settings("a", 2), settings("a", 3), settings("b", 4)
    assert [old["code"] != new["code"] for old, new in zip(before, edited, strict=True)] == [1, 1]
    for (transform, trainer), factor in [(edited, 3), (other, 4)]:
        own_functions.run_fn(fn_args := types.SimpleNamespace(custom_config=trainer))
        assert own_functions.preprocessing_fn({}, transform) == fn_args.factor == factor
