"""Finds the class that implements a config's task."""

from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import TaskType
from tfx_sequences.pipeline._src.tasks.base import Task
from tfx_sequences.pipeline._src.tasks.classification import Binary, Multiclass
from tfx_sequences.pipeline._src.tasks.forecast import Forecast
from tfx_sequences.pipeline._src.tasks.regression import Regression

TASKS: dict[TaskType, type[Task]] = {
    "binary": Binary,
    "multiclass": Multiclass,
    "forecast": Forecast,
    "regression": Regression,
}


def create_task(scoring: ScoringOptions) -> Task:
    return TASKS[scoring.task.type](scoring)
