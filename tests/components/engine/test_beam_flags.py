"""Beam's own runners say which image they would start. None of them is run."""

import pytest
from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions, WorkerOptions
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.runners import create_runner
from apache_beam.runners.dataflow.internal import apiclient
from apache_beam.transforms import environments

from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER, argument, with_image

FLINK = ["--runner=FlinkRunner", "--flink_master=127.0.0.1:1"]
SPARK = ["--runner", "spark", "--spark_master_url=spark://127.0.0.1:1"]
PORTABLE = ["--runner=PortableRunner", "--job_endpoint=127.0.0.1:1"]
DOCKER = "--environment_type=DOCKER"


def environment_of(arguments):
    options = PipelineOptions(arguments)
    runner = create_runner(argument(arguments, "runner"))
    assert (
        options.view_as(PortableOptions).validate(PipelineOptionsValidator(options, runner)) == []
    )
    return runner.default_environment(options)


@pytest.fixture(autouse=True)
def nothing_is_staged(monkeypatch):
    """Beam would run `pip freeze` for each environment."""
    monkeypatch.setattr(environments, "python_sdk_dependencies", lambda *_, **__: [])


@pytest.mark.parametrize("runner", [FLINK, SPARK, PORTABLE], ids=["flink", "spark", "portable"])
@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ([], "ours"),
        ([DOCKER], "ours"),
        (["--sdk_container_image=theirs"], "theirs"),
        (["--environment_config", "theirs"], "theirs"),
        ([DOCKER, "--environment_option=docker_container_image=theirs"], "theirs"),
    ],
)
def test_portable_runners_start_our_image_unless_the_user_names_one(runner, own, expected):
    assert environment_of(with_image([*runner, *own], "ours")).container_image == expected


@pytest.mark.parametrize(
    "arguments",
    [
        ["--runner=FlinkRunner"],
        ["--runner=SparkRunner"],
        [*FLINK, "--environment_type=LOOPBACK"],
        [*FLINK, "--environment_type=PROCESS", "--environment_option=process_command=/boot"],
        [*FLINK, "--environment_type=EXTERNAL", "--environment_config=127.0.0.1:2"],
    ],
)
def test_an_environment_without_docker_stays_as_it_is(arguments):
    expected = environment_of(arguments)
    assert not isinstance(expected, environments.DockerEnvironment)
    assert environment_of(with_image(arguments, "ours")) == expected


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ([], "ours"),
        (["--sdk_container_image=theirs"], "theirs"),
        (["--worker_harness_container_image=theirs"], "theirs"),
    ],
)
def test_dataflow_starts_our_image_unless_the_user_names_one(own, expected):
    options = PipelineOptions(with_image(["--runner=DataflowRunner", *own], "ours"))
    validator = PipelineOptionsValidator(options, runner=None)
    assert validator.validate_sdk_container_image_options(options.view_as(WorkerOptions)) == []
    assert apiclient.get_container_image_from_options(options) == expected


@pytest.mark.parametrize("runner", [LOCAL_RUNNER, "DirectRunner", "DataflowRunner"])
def test_other_runners_get_no_environment(runner):
    given = [f"--runner={runner}"]
    assert with_image(given, "ours") == [*given, "--sdk_container_image=ours"]
