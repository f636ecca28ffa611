"""`Predictor`, which turns raw rows into a DataFrame of predictions."""

import datetime
import os
from collections.abc import Sequence

import pandas as pd

from tfx_sequences._src.options.predict import PredictOptions
from tfx_sequences._src.serving.reading import RawRows
from tfx_sequences._src.serving.served_model import ServedModel


class Predictor:
    """Predicts from raw rows, by repeating the recipe that an exported model was trained with.

    The steps run in this process, without Beam or TFX. If the recipe has a FilterMapper, making a
    `Predictor` runs that function's module, so load only models that you trust.

    Args:
        model_dir: A SavedModel from `Recipe.export` or from the configured pipeline. Given a folder
            of numbered versions, such as Pusher's, it loads the highest.
    """

    def __init__(self, model_dir: str | os.PathLike[str]) -> None:
        self._model = ServedModel.load(os.fspath(model_dir))

    def predict(
        self,
        rows: RawRows,
        *,
        others: Sequence[RawRows | None] = (),
        all_windows: bool = False,
        long: bool = False,
        top_k: int | None = None,
        max_age: str | float | datetime.timedelta | None = None,
        now: str | float | datetime.datetime | None = None,
    ) -> pd.DataFrame:
        """Returns, for each sequence, its keys, `window_end`, the model's outputs and a `status`.

        The status is `"ok"` if the prediction is from the sequence's newest row, and training had
        windows like this one. Otherwise it says what is wrong, and the prediction may be missing.

        Args:
            rows: A table's path, a DataFrame, an Arrow table or a list of dicts, with the columns
                of training. Columns that hold only labels may be left out.
            others: The other table of each Joiner, in order, given as `rows` is. One that gives
                only labels may be left out.
            all_windows: Whether to predict from every row that ends a window, and not only the
                newest.
            long: Whether to give a forecast as one row for each key, `time` and `target`.
            top_k: Gives a classifier's likeliest classes, as a row for each `rank`, with its
                `class` as the label's column holds it. With over 10,000 classes, the default is 1.
            max_age: Flags a sequence whose newest window ends longer than this before `now`. It is
                a duration such as `"2h"`, or a number if the times are numbers.
            now: The time that `max_age` counts back from. By default it is the present, or the
                newest time if the times are numbers. It also tells a Regridder which summed steps
                are over.
        """
        options = PredictOptions.from_arguments(locals())
        lines = self._model.predict(rows, others, options)
        return pd.DataFrame(lines.columns(options.long), copy=False)
