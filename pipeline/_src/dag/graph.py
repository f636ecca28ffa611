"""Builds the TFX pipeline that a config describes."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

# Not `tfx.v1`, whose Vertex AI client takes a third of the time of all imports.
from tfx import components
from tfx.orchestration import data_types, metadata
from tfx.orchestration.pipeline import Pipeline
from tfx.proto import pusher_pb2, trainer_pb2

import tfx_sequences as tfxs
from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.options.predict import BulkPredictOptions
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.recipe.stored import Role
from tfx_sequences._src.user_code.user_functions import code_at, use_folder
from tfx_sequences._version import __version__
from tfx_sequences.pipeline._src.config.config import (
    Config,
    load_config,
    located,
    numbered,
    section,
)
from tfx_sequences.pipeline._src.dag.previous_model import PreviousModel
from tfx_sequences.pipeline._src.dag.pusher import Pusher
from tfx_sequences.pipeline._src.dag.refitter import Refitter
from tfx_sequences.pipeline._src.dag.run_report import RunReport, RunReportOptions
from tfx_sequences.pipeline._src.dag.training_plan import TrainingPlan
from tfx_sequences.pipeline._src.dag.window_sample import WindowSample
from tfx_sequences.pipeline._src.evaluation import extractor, metric
from tfx_sequences.pipeline._src.evaluation.component import Evaluator
from tfx_sequences.pipeline._src.output_folder import output_folder, plain_path
from tfx_sequences.pipeline._src.training import own_functions
from tfx_sequences.pipeline._src.training.plan import TrainerOptions, configured_roles

_PREPROCESSING_FN = "tfx_sequences.pipeline._src.training.preprocessing.preprocessing_fn"
_RUN_FN = "tfx_sequences.pipeline._src.training.trainer.run_fn"
_OWN_PREPROCESSING_FN = f"{own_functions.__name__}.preprocessing_fn"
_OWN_RUN_FN = f"{own_functions.__name__}.run_fn"
# Each small component takes this parameter only so that it is in TFX's cache key.
_VERSION = {"package_version": __version__}
# The nodes that a pipeline may have only if its model has a `preprocessing_fn` or a `run_fn`.
OWN_FUNCTION_NODES = (
    "Transform",
    "ResampledWindowSample",
    "WeightedStatisticsGen",
    "WeightedSchemaGen",
)
RUN_PARAMETERS = ("steps", "batch_size", "learning_rate")  # Options of the `model` section.


@dataclasses.dataclass(frozen=True)
class Placement:
    """Holds what differs between a local run and one on a cluster.

    Attributes:
        joined: where the table of each join lies.
        has_run_parameters: whether each run may set the data's location and `RUN_PARAMETERS`.
        compares: whether the last pushed model is evaluated beside the new one.
        module_folder: where the user's modules lie when the steps run, unless they are carried.
    """

    input_base: str
    serving: str
    checkpoints: str | None
    joined: Sequence[str] = ()
    gpus: int = 0
    has_run_parameters: bool = False
    compares: bool = True
    module_folder: str | None = None

    def parameter(self, name: str, default: Any) -> Any:
        if not self.has_run_parameters:
            return default
        return data_types.RuntimeParameter(name, ptype=type(default), default=default)


def create_pipeline(
    config: Config | Mapping[str, Any] | str | os.PathLike[str],
    *,
    output_dir: str | os.PathLike[str] | None = None,
) -> Pipeline:
    """Creates the pipeline that a config describes, for any of TFX's local runners.

    Args:
        config: a YAML file, its content as a dict, or a `Config`.
        output_dir: a local folder for `artifacts`, `metadata.db` and `serving`. By default
            `output/<name>`.
    """
    config = load_config(config)
    folder = output_folder("output_dir", output_dir, config.name)
    folder = plain_path(folder, "output_dir").absolute()
    placement = Placement(
        located(config, config.data.input_base),
        str(folder / "serving"),
        str(folder / "checkpoints"),
        joined=[located(config, join.data.input_base) for join in config.join],
        module_folder=config._module_folder,
    )
    arguments = beam_flags.with_defaults(config.beam_args)
    if not beam_flags.ships_code(arguments):
        # Without an image, TFX builds a package of itself for every stock component.
        arguments = beam_flags.with_image(arguments, "unused")
    return Pipeline(
        pipeline_name=config.name,
        pipeline_root=str(folder / "artifacts"),
        metadata_connection_config=metadata.sqlite_metadata_connection_config(
            str(folder / "metadata.db")
        ),
        components=create_components(config, placement),
        beam_pipeline_args=arguments,
        enable_cache=True,
    )


def create_components(config: Config, placement: Placement) -> list[Any]:
    """Creates every node, from TableExampleGen to RunReport and BulkPredictor."""
    use_folder(config._module_folder)
    data = placement.parameter("data", placement.input_base)
    reader = tfxs.TableExampleGen(**{**section(config.data), "input_base": data})
    steps, samples, reports = [reader], [], {"data": reader.outputs["report"]}

    def add_step(kind: Any, name: str, examples: Any = None, **more: Any) -> Any:
        """Appends a step if its section is there, and returns the last step's examples."""
        if options := getattr(config, name):
            given = examples or steps[-1].outputs["examples"]
            steps.append(kind(examples=given, **{**section(options), **more}))
            reports[name] = steps[-1].outputs["report"]
        return steps[-1].outputs["examples"]

    def add_sample(prefix: str = "") -> Any:
        made = steps[-1].outputs
        samples.append(WindowSample(examples=made["examples"], report=made["report"], **_VERSION))
        return samples[-1].with_id(prefix + "WindowSample").outputs["sample"]

    tables = [reader.outputs["examples"]]
    for number, (join, place) in enumerate(zip(config.join, placement.joined, strict=True), 1):
        data = placement.parameter(f"join_{number}", place)
        other = tfxs.TableExampleGen(**{**section(join.data), "input_base": data})
        channels = {"examples": steps[-1].outputs["examples"], "other": other.outputs["examples"]}
        steps.append(other.with_id(numbered("JoinedTable", number)))
        steps.append(tfxs.Joiner(**channels, **join._options).with_id(numbered("Joiner", number)))
        tables.append(other.outputs["examples"])
        reports[f"join_{number}"] = steps[-1].outputs["report"]
    module_file = config.filter and config.filter.module_file
    add_step(tfxs.Regridder, "regrid")
    add_step(tfxs.SequenceWindower, "windows", packed=config._packs)
    raw = add_step(
        tfxs.FilterMapper, "filter", module_file=module_file and located(config, module_file)
    )
    if config._trainer_normalizes:
        trained_on, sampled = raw, add_step(tfxs.BatchNormalizer, "normalize", add_sample())
    else:
        trained_on, sampled = add_step(tfxs.BatchNormalizer, "normalize"), add_sample()
    if config._may_serve_baseline:  # The Trainer then scores its model as the Evaluator does.
        trained_on = raw

    statistics, schema = described = _statistics_and_schema(sampled, "")
    validator = components.ExampleValidator(
        statistics=statistics.outputs["statistics"], schema=schema.outputs["schema"]
    )
    if config.resample:
        trained_on = add_step(tfxs.Oversampler, "resample")

    model = config.model
    transforms, given = [], {"examples": trained_on}
    if not model._is_built_in:  # The built-in model reads the windows as they are.
        # Transform drops what a schema lacks.
        if config.resample and config.resample.weight_feature:
            described += _statistics_and_schema(add_sample("Resampled"), "Weighted")
        given["schema"] = described[-1].outputs["schema"]
        transforms.append(transform := _transform(config, placement, given))
        given["transform_graph"] = transform.outputs["transform_graph"]
        if model.run_fn:
            given["examples"] = transform.outputs["transformed_examples"]
    options = TrainerOptions(
        task=config.task, model=model, gpus=placement.gpus, checkpoints=placement.checkpoints
    )
    training = {name: placement.parameter(name, getattr(model, name)) for name in RUN_PARAMETERS}
    inputs = {"examples": raw, "report": steps[-1].outputs["report"]}
    plan = TrainingPlan(settings=options.model_dump_json(), **inputs, **training, **_VERSION)
    given |= {
        "hyperparameters": plan.outputs["plan"],
        "run_fn": _OWN_RUN_FN if model.run_fn else _RUN_FN,
        "custom_config": _code_config(model.run_fn, placement),
    }
    trainer = components.Trainer(**given, train_args=trainer_pb2.TrainArgs(num_steps=model.steps))
    ending = _evaluate_and_push(config, placement, raw, trainer.outputs["model"], given, reports)
    if config.predict:
        ending.append(_bulk_predictor(config.predict, tables, ending))
    return [*steps, *samples, *described, validator, *transforms, plan, trainer, *ending]


def _transform(config: Config, placement: Placement, channels: Mapping[str, Any]) -> Any:
    model, roles = config.model, _roles_for_transform(config)
    return components.Transform(
        **channels,
        preprocessing_fn=_OWN_PREPROCESSING_FN if model.preprocessing_fn else _PREPROCESSING_FN,
        custom_config={"roles": roles, **_code_config(model.preprocessing_fn, placement)},
        materialize=bool(model.run_fn),  # The built-in run_fn applies the graph as it reads.
        disable_analyzer_cache=True,
        disable_statistics=True,
    )


def _code_config(own_function: str | None, placement: Placement) -> dict[str, Any]:
    """Returns `custom_config` entries that put a function's code into TFX's cache key."""
    if not own_function:
        return {"code": package_version()}
    return {
        "code": f"{package_version()} {code_at(own_function).cache_key()}",
        own_functions.OWN_FUNCTION: [own_function, placement.module_folder],
    }


def _evaluate_and_push(
    config: Config,
    placement: Placement,
    raw: Any,
    model: Any,
    of_trainer: Mapping[str, Any],
    reports: Mapping[str, Any],
) -> list[Any]:
    """Creates the last nodes. They evaluate the served signature on raw, unresampled windows."""
    task, nodes = config.task, []
    for_report = {"examples": raw, "model": model, **reports}
    evaluated = {"examples": raw, "model": model, "module_path": extractor.__name__}
    if placement.compares:
        nodes.append(PreviousModel(candidate=model, serving=placement.serving, **_VERSION))
        for_report["previous"] = nodes[-1].outputs["previous"]
    evaluator = Evaluator(
        **evaluated,
        baseline_model=for_report.get("previous"),
        eval_config=metric.eval_config(task, config.thresholds, config.windows.sequence_key),
    )
    nodes.append(evaluator)
    blessing = evaluator.outputs["blessing"]
    if task.refit:
        given = {**of_trainer, **evaluator.outputs, "base_model": model, "windows": raw}
        nodes.append(Refitter(config.model.steps, **given))
        model = nodes[-1].outputs["model"]
    if "test" in config._splits:
        test = Evaluator(
            **{**evaluated, "model": model},
            example_splits=["test"],
            eval_config=metric.eval_config(task, None),
        )
        nodes.append(test.with_id("TestEvaluator"))
        for_report["test_results"] = test.outputs["evaluation"]
    destination = pusher_pb2.PushDestination(
        filesystem=pusher_pb2.PushDestination.Filesystem(base_directory=placement.serving)
    )
    pusher = Pusher(model=model, model_blessing=blessing, push_destination=destination)
    settings = RunReportOptions(
        name=config.name,
        task=task,
        thresholds=config.thresholds,
        normalizes_sample=config._trainer_normalizes,
    ).model_dump_json(exclude_defaults=True)
    page = RunReport(settings=settings, **for_report, **evaluator.outputs, **_VERSION)
    return [*nodes, pusher, page]


def _bulk_predictor(options: BulkPredictOptions, tables: Sequence[Any], nodes: list[Any]) -> Any:
    """Creates a node that predicts from the pipeline's own tables, with what the Pusher pushed."""
    (pusher,) = (node for node in nodes if isinstance(node, Pusher))
    given = {key: pusher.inputs[key] for key in ("model", "model_blessing")}
    node = tfxs.BulkPredictor(examples=tables[0], others=tables[1:], **given, **section(options))
    node.add_upstream_node(pusher)
    return node


def _statistics_and_schema(examples: Any, prefix: str) -> list[Any]:
    statistics = components.StatisticsGen(examples=examples).with_id(prefix + "StatisticsGen")
    schema = components.SchemaGen(statistics=statistics.outputs["statistics"])
    return [statistics, schema.with_id(prefix + "SchemaGen")]


def _roles_for_transform(config: Config) -> dict[str, Role]:
    """Returns as much of the recipe's roles as is known before the pipeline runs."""
    roles: dict[str, Role] = {f.name: f.role for f in config.windows.features_written(())}
    resampled_by = config.resample.label if config.resample else None
    return configured_roles(roles, config.task, [*config.model.ignore, resampled_by])
