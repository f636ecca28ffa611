"""The options of a prediction, which `Predictor`, BulkPredictor and `serve` share."""

import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator

from tfx_sequences._src.options.base import ComponentOptions, Options, Positive
from tfx_sequences._src.options.times import Distance


class PredictOptions(Options):
    """`max_age` and `now` are checked later, since their form depends on the model's times."""

    all_windows: bool = False
    long: bool = False
    top_k: Positive | None = None
    max_age: Any = None
    now: Any = None


def _as_text(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.date) else value


class BulkPredictOptions(PredictOptions, ComponentOptions):
    """These travel as JSON, so a time or a duration is text or a number."""

    SUBJECT = "BulkPredictor"

    max_age: Distance | None = None
    now: Annotated[int | float | str | None, BeforeValidator(_as_text)] = None
