"""`training.json`, in which a model says how it was chosen and which windows it has learnt from."""

import json
import os

from pydantic import Field

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.formats import versions
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.base import Options
from tfx_sequences._src.recipe.stored import MODEL_FOLDER
from tfx_sequences._src.serving.loaded_model import DamagedModel

_PATH = os.path.join(MODEL_FOLDER, "training.json")


class TrainedNetwork(Options):
    """One of the Trainer's candidates.

    Attributes:
        steps: those after which its weights were kept.
        is_chosen: whether it is part of the model.
    """

    steps: int
    eval_loss: float | None = None
    is_chosen: bool = True


class Refit(Options):
    """What is known of a model that has learnt from its eval split too.

    Attributes:
        of: the `model_digest` of the model that was evaluated.
        labels, eval_windows, eval_metrics: what that model predicted, and how well.
        learnt_until: when the last eval window ends, by a digest of its sequence's key. Text times
            are in seconds.
    """

    of: str
    labels: tuple[str, ...]
    eval_windows: int
    eval_metrics: dict[str, float]
    learnt_until: dict[str, float]


class TrainingRecord(Options):
    """What the Evaluator, the Refitter and the report need to know of a model.

    Attributes:
        tuned_on_eval: whether the eval split has stopped or chosen the networks.
        calibration: what moves the quantiles, as fitted on the eval split.
        baseline_won: if the model only repeats the history, why the networks were not kept.
    """

    networks: dict[str, TrainedNetwork] = Field(default_factory=dict)
    tuned_on_eval: bool = False
    calibration: tuple[float, ...] = ()
    baseline_won: str | None = None
    refit: Refit | None = None

    def write(self, model: str) -> None:
        values = {"format_version": versions.TRAINING.version, **self.model_dump()}
        filesystem.make_folder(os.path.join(model, MODEL_FOLDER))
        filesystem.write(os.path.join(model, _PATH), json.dumps(values, indent=1))


def read_record(model: str) -> TrainingRecord:
    """Reads a SavedModel's record. One from elsewhere has none, and gets an empty one."""
    path = os.path.join(model, _PATH)
    if (content := filesystem.read_if_present(path)) is None:
        return TrainingRecord()
    try:
        values = dict(json.loads(content))
    except (ValueError, TypeError):
        raise DamagedModel(
            f"{path} is cut off or damaged. Copy or train the model again."
        ) from None
    versions.TRAINING.check(values, path, DamagedModel)
    values.pop("format_version", None)
    try:
        return TrainingRecord.parse(values)
    except OptionError as error:
        raise DamagedModel(f"{path} is damaged: {error}") from None
