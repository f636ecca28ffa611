"""The Refitter component, a Trainer that trains a blessed model again on `train` and `eval`."""

import collections
import math
from typing import Any, ClassVar

from tfx import components
from tfx.components.trainer import executor
from tfx.components.util import model_utils
from tfx.dsl.components.base import base_component, executor_spec
from tfx.proto import trainer_pb2
from tfx.types import Channel, standard_artifacts
from tfx.types.component_spec import ChannelParameter
from tfx.types.standard_component_specs import TrainerSpec
from tfx.utils import json_utils, path_utils

from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import TaskOptions
from tfx_sequences.pipeline._src.dag.previous_model import copy_model, model_digest
from tfx_sequences.pipeline._src.evaluation import results
from tfx_sequences.pipeline._src.evaluation.learnt import last_ends
from tfx_sequences.pipeline._src.tasks.classification import Classifier
from tfx_sequences.pipeline._src.tasks.registry import create_task
from tfx_sequences.pipeline._src.training_record import Refit, read_record


class _Spec(TrainerSpec):
    INPUTS: ClassVar = {
        **TrainerSpec.INPUTS,
        "blessing": ChannelParameter(type=standard_artifacts.ModelBlessing),
        "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation),
        "windows": ChannelParameter(type=standard_artifacts.Examples),
    }


class Executor(executor.GenericExecutor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        """Only copies a model that will not be pushed, or that has nothing to learn."""
        evaluated = path_utils.serving_model_path(input_dict["base_model"][0].uri)
        refitted = path_utils.serving_model_dir(output_dict["model"][0].uri)
        filesystem.make_folder(output_dict["model_run"][0].uri)
        record = read_record(evaluated)
        if record.baseline_won or not model_utils.is_model_blessed(input_dict["blessing"][0]):
            copy_model(evaluated, refitted)
            return
        super().Do(input_dict, output_dict, exec_properties)
        task = create_task(self._scoring)
        found = results.read_results(input_dict["evaluation"][0].uri, task.SEQUENCE_METRIC)
        metrics = {name: found.overall[name] for name in task.options.metrics}
        refit = Refit(
            of=model_digest(evaluated),
            labels=task.options.labels,
            eval_windows=found.windows,
            eval_metrics={name: value for name, value in metrics.items() if math.isfinite(value)},
            learnt_until=last_ends(self._eval_files, self._scoring),
        )
        record.model_copy(update={"refit": refit}).write(refitted)

    def _GetFnArgs(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> Any:
        fn_args = super()._GetFnArgs(input_dict, output_dict, exec_properties)
        plan, windows = fn_args.hyperparameters, input_dict["windows"][0].uri
        self._scoring = ScoringOptions.of(TaskOptions.parse(plan["task"]), read_recipe(windows))
        self._eval_files = examples_folder.find_split(windows, "eval")
        task = create_task(self._scoring)
        if "classes" in plan and isinstance(task, Classifier):
            _add_classes(plan, task.count_classes(self._eval_files))
        return fn_args


def _add_classes(plan: dict[str, Any], more: collections.Counter[str]) -> None:
    """Counts the eval split, which is not resampled, among what the model's priors come from."""
    for name, count in more.items():
        counts = plan["classes"].setdefault(name, {"before": 0, "after": 0})
        counts.update(before=counts["before"] + count, after=counts["after"] + count)
    for step in plan["recipe"]["steps"]:
        if step["component"] == ResampleOptions.SUBJECT:
            step["learnt"]["classes"]["train"] = plan["classes"]


class Refitter(components.Trainer):
    """Repeats a Trainer, whose model it is given as its `base_model`.

    Beside the Trainer's other arguments it takes the Evaluator's `blessing` and `evaluation`, and
    the raw `windows` that those are of.
    """

    SPEC_CLASS = _Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, steps: int, custom_config: Any, **others: Any) -> None:
        spec = _Spec(
            **others,
            custom_config=json_utils.dumps(custom_config),
            train_args=trainer_pb2.TrainArgs(splits=["train", "eval"], num_steps=steps),
            eval_args=trainer_pb2.EvalArgs(),
            model=Channel(type=standard_artifacts.Model),
            model_run=Channel(type=standard_artifacts.ModelRun),
        )
        base_component.BaseComponent.__init__(self, spec)  # Trainer's own would make its spec.
