"""Refuses, before training, windows on which no model could learn or be judged."""

import collections

from tfx_sequences._src.errors import DataError, unknown
from tfx_sequences._src.io import examples_folder
from tfx_sequences.pipeline._src.counting import counting
from tfx_sequences.pipeline._src.dag.parallel_scan import summaries
from tfx_sequences.pipeline._src.tasks.base import Task


def check_answers(examples_uri: str, task: Task, is_learnt: bool) -> None:
    """`is_learnt` says whether the built-in model is to learn the answers."""
    for split in ("train", "eval"):
        counts: collections.Counter[str] = collections.Counter()
        features: set[str] = set()
        files = examples_folder.find_split(examples_uri, split)
        with counting(f"TrainingPlan: the {split} split", len(files)):
            for answers, names in summaries(
                files, lambda w: (task.count_answers(w), [*w.features])
            ):
                counts.update(answers)
                features.update(names)
        if not features:
            raise DataError(f"the {split} split has no windows.")
        for name in (*task.options.answers, *task.options.targets):
            if name not in features and (is_learnt or split == "eval"):
                raise DataError(f"in the {split} split, " + unknown("feature", name, features))
        task.check_answers(split, +counts, is_learnt)
