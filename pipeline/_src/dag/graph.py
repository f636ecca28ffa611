"""A config as TFX components."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from tfx import v1 as tfx

import tfx_sequences as tfxs
from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.options.window import FUTURE
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.user_code.user_functions import code_at, use_folder
from tfx_sequences.pipeline._src.config.config import Config, load_config, located, section
from tfx_sequences.pipeline._src.config.model import ModelOptions
from tfx_sequences.pipeline._src.dag.previous_model import PreviousModel
from tfx_sequences.pipeline._src.dag.run_report import RunReport
from tfx_sequences.pipeline._src.dag.training_plan import TrainingPlan
from tfx_sequences.pipeline._src.dag.window_sample import WindowSample
from tfx_sequences.pipeline._src.evaluation.metric import blessing_needs, eval_config
from tfx_sequences.pipeline._src.output_folder import output_folder, plain_path
from tfx_sequences.pipeline._src.training import own_functions
from tfx_sequences.pipeline._src.training.plan import Plan
from tfx_sequences.pipeline._src.training.roles import Roles

_PREPROCESSING_FN = "tfx_sequences.pipeline._src.training.preprocessing.preprocessing_fn"
_STANDARDIZING_FN = "tfx_sequences.pipeline._src.training.preprocessing.standardizing_fn"
_EXTRACTION = "tfx_sequences.pipeline._src.evaluation.extraction"
_RUN_FN = "tfx_sequences.pipeline._src.training.training.run_fn"
_OWN_PREPROCESSING_FN = f"{own_functions.__name__}.preprocessing_fn"
_OWN_RUN_FN = f"{own_functions.__name__}.run_fn"


@dataclasses.dataclass(frozen=True)
class Placement:
    """What differs between a local run and one on a cluster.

    Attributes:
        training: values, or RuntimeParameters, that replace those of the `model` section.
        compares: whether the last pushed model is judged beside the new one.
        module_folder: where the user's modules lie when the steps run, unless they are carried.
    """

    input_base: Any
    serving: str
    checkpoints: str | None
    gpus: int = 0
    training: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    compares: bool = True
    module_folder: str | None = None


def create_pipeline(
    config: Config | Mapping[str, Any] | str | os.PathLike[str],
    *,
    output_dir: str | os.PathLike[str] | None = None,
) -> tfx.dsl.Pipeline:
    """The pipeline that a config describes, for any of TFX's local runners.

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
        module_folder=config._module_folder,
    )
    arguments = beam_flags.with_defaults(config.beam_args)
    if not beam_flags.ships_code(arguments):
        # Without an image, TFX builds a package of itself for every stock component.
        arguments = beam_flags.with_image(arguments, "unused")
    return tfx.dsl.Pipeline(
        pipeline_name=config.name,
        pipeline_root=str(folder / "artifacts"),
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(folder / "metadata.db")
        ),
        components=create_components(config, placement),
        beam_pipeline_args=arguments,
        enable_cache=True,
    )


def create_components(config: Config, placement: Placement) -> list[Any]:
    use_folder(config._module_folder)
    ours = [
        tfxs.TableExampleGen(
            input_base=placement.input_base, **section(config.data, without=("input_base",))
        )
    ]

    def add(kind: Any, options: Any, examples: Any = None, **more: Any) -> Any:
        if options:
            given = examples or ours[-1].outputs["examples"]
            ours.append(kind(examples=given, **{**section(options), **more}))
        return ours[-1].outputs["examples"]

    samples: list[Any] = []

    def sample(prefix: str = "") -> Any:
        samples.append(WindowSample(ours[-1]).with_id(prefix + "WindowSample"))
        return samples[-1].outputs["sample"]

    module_file = config.filter and config.filter.module_file
    add(tfxs.Regridder, config.regrid)
    add(tfxs.SequenceWindower, config.windows)
    raw = add(
        tfxs.FilterMapper, config.filter, module_file=module_file and located(config, module_file)
    )
    if config._trainer_normalizes:
        learnt_from, sampled = raw, add(tfxs.BatchNormalizer, config.normalize, sample())
    else:
        learnt_from, sampled = add(tfxs.BatchNormalizer, config.normalize), sample()

    statistics, schema = described = _describe(sampled, "")
    validator = tfx.components.ExampleValidator(
        statistics=statistics.outputs["statistics"], schema=schema.outputs["schema"]
    )
    if config.resample:
        learnt_from = add(tfxs.Oversampler, config.resample)
        if config.resample.weight_feature or config.model._is_built_in:
            sampled = sample("Resampled")
        if config.resample.weight_feature:  # Transform drops what a schema lacks.
            described += _describe(sampled, "Weighted")
    reports = {component.id: component.outputs["report"] for component in ours}

    model, roles = config.model, _roles(config)
    transform = tfx.components.Transform(
        examples=sampled if model._is_built_in else learnt_from,
        schema=described[-1].outputs["schema"],
        preprocessing_fn=_preprocessing_fn(model),
        custom_config={**roles.to_dict(), **_code(model.preprocessing_fn, placement)},
        materialize=bool(model.run_fn),  # The built-in one applies the graph as it reads.
        disable_analyzer_cache=True,
        disable_statistics=True,
    )
    plan = TrainingPlan(
        Plan(
            roles=roles,
            task=config.task,
            model=model,
            gpus=placement.gpus,
            checkpoints=placement.checkpoints,
        ),
        training=placement.training,
        reports=reports,
        examples=raw,
        tells_recipe=bool(model.run_fn) or config._trainer_normalizes,
    )
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"] if model.run_fn else learnt_from,
        transform_graph=transform.outputs["transform_graph"],
        schema=described[-1].outputs["schema"],
        hyperparameters=plan.outputs["plan"],
        run_fn=_OWN_RUN_FN if model.run_fn else _RUN_FN,
        train_args=tfx.proto.TrainArgs(num_steps=model.steps),
        custom_config=_code(model.run_fn, placement),
    )
    ending = _judge_and_push(config, placement, raw, trainer.outputs["model"], reports)
    return [*ours, *samples, *described, validator, transform, plan, trainer, *ending]


def _preprocessing_fn(model: ModelOptions) -> str:
    if model.preprocessing_fn:
        return _OWN_PREPROCESSING_FN
    return _STANDARDIZING_FN if model.run_fn and model.type == "dense" else _PREPROCESSING_FN


def _code(own_function: str | None, placement: Placement) -> dict[str, Any]:
    """For `custom_config`, since TFX's cache key has a function's path but not its code."""
    if not own_function:
        return {"code": package_version()}
    return {
        "code": f"{package_version()} {code_at(own_function).cache_key()}",
        own_functions.OWN_FUNCTION: [own_function, placement.module_folder],
    }


def _judge_and_push(
    config: Config, placement: Placement, raw: Any, model: Any, reports: Mapping[str, Any]
) -> list[Any]:
    """The served signature is judged, on raw windows that were never resampled."""
    settings, nodes, shown = config._task_settings, [], {}
    judged = {"examples": raw, "model": model, "module_path": _EXTRACTION}
    if placement.compares:
        nodes.append(PreviousModel(model, placement.serving))
        shown["previous"] = nodes[-1].outputs["previous"]
    evaluator = tfx.components.Evaluator(
        **judged,
        baseline_model=shown.get("previous"),
        eval_config=eval_config(settings, blessing_needs(settings, config.thresholds)),
    )
    if "test" in config._splits:
        pooled = settings.model_copy(update={"sequence_key": ()})
        test = tfx.components.Evaluator(
            **judged, example_splits=["test"], eval_config=eval_config(pooled, needs={})
        )
        nodes.append(test.with_id("TestEvaluator"))
        shown["test_results"] = test.outputs["evaluation"]
    destination = tfx.proto.PushDestination(
        filesystem=tfx.proto.PushDestination.Filesystem(base_directory=placement.serving)
    )
    pusher = tfx.components.Pusher(
        model=model, model_blessing=evaluator.outputs["blessing"], push_destination=destination
    )
    page = RunReport(config, reports, examples=raw, model=model, **evaluator.outputs, **shown)
    return [*nodes, evaluator, pusher, page]


def _describe(examples: Any, prefix: str) -> list[Any]:
    statistics = tfx.components.StatisticsGen(examples=examples).with_id(prefix + "StatisticsGen")
    schema = tfx.components.SchemaGen(statistics=statistics.outputs["statistics"])
    return [statistics, schema.with_id(prefix + "SchemaGen")]


def _roles(config: Config) -> Roles:
    windows, resample = config.windows, config.resample
    hidden = [*config.task.answers, *config.model.ignore]
    futures = [FUTURE + name for name in windows.targets]
    hidden += [name for name in futures if name not in hidden]
    if windows.label:
        hidden.append(windows.label_name)
    if resample:
        hidden += filter(None, [resample.label, resample.weight_feature])
    declared = (*(windows.features or ()), *windows.static_features)
    return Roles(
        future_inputs=tuple(n for n in declared if n.startswith(FUTURE))
        if config.filter
        else "all",
        answer=config.task.answer,
        more_answers=config.task.answers[1:],
        weight=resample.weight_feature if resample else None,
        hidden=tuple(hidden),
        ignore=config.model.ignore,
        keys=tuple(name for name in windows.sequence_key if name not in windows.static_features),
    )
