"""The options of a prediction, which `Predictor`, BulkPredictor and `serve` share."""

from typing import Any

from tfx_sequences._src.options.base import Options, Positive


class PredictOptions(Options):
    """`max_age` and `now` are checked later, since their form depends on the model's times."""

    all_windows: bool = False
    long: bool = False
    top_k: Positive | None = None
    max_age: Any = None
    now: Any = None
