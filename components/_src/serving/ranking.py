"""Names the columns of a classifier's outputs, and keeps each window's likeliest classes."""

import numpy as np

from tfx_sequences._src.columnar.vocabulary import FIRST, OTHER_CLASS
from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.recipe.stored import StoredRecipe
from tfx_sequences._src.serving.loaded_model import Outputs

CLASS, CLASSES = "class", "classes"  # The latter is an output that names the columns of others.
MOST_COLUMNS = 10_000  # With more classes, only the likeliest is given unless `top_k` asks.


def is_by_class(name: str) -> bool:
    """Tells whether an output of this name has a column for each class, if it has so many."""
    return name.endswith(("probabilities", "prediction"))


class Classes:
    """The classes of a model's label, which a model may also give as an output.

    Attributes:
        values: The class of each column, as the label's column holds it.
    """

    def __init__(self, recipe: StoredRecipe) -> None:
        label = recipe.features.get(recipe.model_answers[0]) if recipe.model_answers else None
        self._are_numbers = label is not None and label.type != "text"
        self._skipped, self.values = 0, self._typed(np.array(recipe.classes, object))
        if label and label.vocabulary:
            self._skipped, self.values = FIRST, recipe.vocabulary(label.vocabulary).values

    def _typed(self, names: np.ndarray) -> np.ndarray:
        try:
            return names.astype(np.int64) if self._are_numbers else names
        except ValueError:  # A Transform has made the classes.
            return names

    def real(self, outputs: Outputs) -> Outputs:
        """Removes a categorical label's columns for padding and for unseen values."""
        shape = (self._skipped + len(self.values),)
        return {
            name: values[:, self._skipped :]
            if is_by_class(name) and values.shape[1:] == shape and CLASSES not in outputs
            else values
            for name, values in outputs.items()
        }

    def top(self, k: int, outputs: Outputs) -> Outputs:
        """Returns `[windows, k]` classes and their values, the likeliest first, and the rest."""
        outputs, classes = self.real(outputs), self.values
        width = outputs[CLASSES].shape[1] if CLASSES in outputs else len(classes)
        names = [n for n, v in outputs.items() if is_by_class(n) and v.shape[1:] == (width,)]
        if not names or not width:
            raise OptionError("top_k needs a model that gives a value for each class of its label.")
        if CLASSES in outputs:
            named = outputs[CLASSES][0] if len(outputs[CLASSES]) else np.full(width, b"0", object)
            is_real = (named != OTHER_CLASS.encode()) | (not self._skipped)
            outputs = {n: v[:, is_real] if n in names else v for n, v in outputs.items()}
            classes = self._typed(named[is_real])
        scores = outputs[min(names, key=len)]  # That is the one without a correction.
        likeliest = _greatest(scores, min(k, len(classes)))
        ranked = {name: np.take_along_axis(outputs[name], likeliest, 1) for name in names}
        others = {n: v for n, v in outputs.items() if not n.endswith((CLASS, CLASSES))}
        return {**others, **ranked, CLASS: classes[likeliest]}


def _greatest(scores: np.ndarray, k: int) -> np.ndarray:
    """Returns the columns of each row's `k` greatest scores, in order. The first wins a tie."""
    scores = np.where(np.isnan(scores), -np.inf, scores)
    least = np.partition(scores, -k, axis=1)[:, -k, None]
    above, tied = scores > least, scores == least
    taken = above | (tied & (tied.cumsum(axis=1) <= k - above.sum(axis=1, keepdims=True)))
    columns = np.nonzero(taken)[1].reshape(-1, k)
    order = np.argsort(-np.take_along_axis(scores, columns, 1), axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1)
