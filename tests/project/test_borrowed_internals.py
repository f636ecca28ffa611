"""What this package assumes of TFX and Beam beyond their documented interfaces.

Each test examines the library itself, and its docstring names the code that depends on it.
"""

import dataclasses
import functools
import os
import sys

import pytest
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.runners.dask.dask_runner import DaskRunnerResult
from tfx import v1 as tfx
from tfx.components.example_gen import driver
from tfx.components.util import udf_utils
from tfx.dsl.compiler import compiler
from tfx.dsl.components.base import base_beam_executor
from tfx.orchestration import metadata
from tfx.orchestration.kubeflow.v2 import compiler_utils, pipeline_builder
from tfx.orchestration.portable import runtime_parameter_utils
from tfx.utils import dependency_utils, proto_utils

from tests.support import own_components as own
from tests.support.forking import Forked
from tfx_sequences import Error
from tfx_sequences.pipeline._src.runner.local_run import launch

RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


class IdleExecutor(base_beam_executor.BaseBeamExecutor):
    def Do(self, input_dict, output_dict, exec_properties):
        pass


def test_a_component_lists_its_module_file_among_its_pip_dependencies():
    """`stock_compiler._take_out_modules`."""
    examples = tfx.dsl.Channel(type=tfx.types.standard_artifacts.Examples)
    trainer = tfx.components.Trainer(examples=examples, module_file="mine.py")
    (module,) = trainer._pip_dependencies
    assert isinstance(module, udf_utils.UserModuleFilePipDependency)
    assert (module.module_file_key, module.module_path_key) == ("module_file", "module_path")


def test_the_builder_refuses_a_users_artifact_type_unless_one_function_is_replaced(monkeypatch):
    """`stock_compiler._custom_artifact_schemas`, which can go when TFX accepts such a type."""

    def build():
        notes = tfx.dsl.Importer("gs://b/notes", own.Notes)
        first = own.write(flag=True, names=[], large=1)
        reader = own.read(notes=notes.outputs["result"], count=1, value=first.outputs["count"])
        pipeline = tfx.dsl.Pipeline("own", "", components=[notes, first, reader])
        return pipeline_builder.PipelineBuilder(
            pipeline, "ours", use_pipeline_spec_2_1=True
        ).build()

    with pytest.raises(ValueError, match="Notes"):
        build()
    schema = "{title: custom.Notes, properties: {pages: {type: int}}}"
    monkeypatch.setattr(compiler_utils, "get_artifact_schema", lambda artifact_type: schema)
    spec = build()
    reader = spec.components["read"]
    assert reader.input_definitions.artifacts["notes"].artifact_type.instance_schema == schema
    assert reader.output_definitions.artifacts["copy"].artifact_type.instance_schema == schema
    importer = spec.deployment_spec["executors"]["Importer_executor"]["importer"]
    assert importer["typeSchema"]["instanceSchema"] == schema
    assert "tfx.Examples" in compiler_utils.TITLE_TO_CLASS_PATH


def test_an_executor_makes_its_beam_pipeline_from_its_private_arguments():
    """The components' shared executor sets the one and calls the other."""
    executor = IdleExecutor(IdleExecutor.Context())
    assert executor._beam_pipeline_args == []
    executor._beam_pipeline_args = [f"--runner={RUNNER}"]
    assert executor._make_beam_pipeline().options.view_as(StandardOptions).runner == RUNNER


def test_an_executor_packages_tfx_only_if_its_context_has_beam_arguments(monkeypatch):
    """Why that executor keeps its arguments out of the context."""
    packaged = []
    monkeypatch.setattr(
        dependency_utils, "make_beam_dependency_flags", lambda flags: packaged.append(flags) or []
    )
    monkeypatch.setattr("sys.argv", ["pytest"])
    IdleExecutor(IdleExecutor.Context())
    assert packaged == []
    IdleExecutor(IdleExecutor.Context(beam_pipeline_args=[f"--runner={RUNNER}"]))
    assert packaged == [[f"--runner={RUNNER}"]]


def test_example_gens_driver_finds_the_newest_span_without_ml_metadata(tmp_path):
    """The Kubeflow entry point, which has no connection to give it."""
    for span in (1, 2):
        (tmp_path / f"{span}.csv").write_text("a\n1\n")
    splits = tfx.proto.Input(splits=[tfx.proto.Input.Split(name="all", pattern="{SPAN}.csv")])
    given = {"input_base": str(tmp_path), "input_config": proto_utils.proto_to_json(splits)}
    assert driver.FileBasedDriver(None).resolve_exec_properties(given, None, None)["span"] == 2


def test_dasks_result_holds_the_client_that_it_leaves_open():
    """The Beam job closes it."""
    assert "client" in {field.name for field in dataclasses.fields(DaskRunnerResult)}


@pytest.mark.extended
@pytest.mark.parametrize(("mode", "marked"), [("in_memory", False), ("multi_processing", True)])
def test_only_beams_worker_processes_have_the_control_variable(tmp_path, mode, marked):
    """By it, a stage knows that it runs in a process of Beam's, which may exit without tidying."""
    code = f"""
import os, pathlib, apache_beam as beam
with beam.Pipeline(argv=["--runner={RUNNER}", "--direct_running_mode={mode}"]) as pipeline:
    names = pipeline | beam.Create(["CONTROL_API_SERVICE_DESCRIPTOR"])
    names | beam.Map(lambda name: pathlib.Path("seen").write_text(str(name in os.environ)))
"""
    # Beam's threads for its worker processes would outlast the test.
    Forked([sys.executable, "-c", code], tmp_path, dict(os.environ), tmp_path / "log").wait()
    assert (tmp_path / "seen").read_text() == str(marked)


@pytest.fixture
def connection(tmp_path):
    return tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "db"))


@pytest.fixture
def two_steps(tmp_path, connection):
    first = own.write(flag=True, names=["a"], large=1)
    second = own.read(notes=first.outputs["notes"], count=1, value=first.outputs["count"])
    pipeline = tfx.dsl.Pipeline(
        "own", str(tmp_path), connection, components=[first, second], enable_cache=True
    )

    def steps(run_id):
        compiled = compiler.Compiler().compile(pipeline)
        runtime_parameter_utils.substitute_runtime_parameter(compiled, {"pipeline-run-id": run_id})
        return [functools.partial(launch, compiled, node.pipeline_node) for node in compiled.nodes]

    return steps


def test_nodes_that_are_launched_one_at_a_time_make_one_run(two_steps, connection):
    """`local_run.launch`."""
    first = [step() for step in two_steps("first")]
    again = [step() for step in two_steps("again")]
    assert [outcome.cached for outcome in first + again] == [False, False, True, True]
    assert os.listdir(again[1].uris["copy"]) == ["seen.json"]
    with metadata.Metadata(connection) as opened:
        runs = opened.store.get_contexts_by_type("pipeline_run")
        assert [len(opened.store.get_executions_by_context(run.id)) for run in runs] == [2, 2]


def test_a_node_that_the_launcher_passes_over_in_silence_is_an_error(two_steps):
    """`local_run.launch`. An earlier run's success does not count."""
    for step in two_steps("first"):
        step()
    _, without_inputs = two_steps("again")
    with pytest.raises(Error, match="read: TFX did not complete"):
        without_inputs()
