"""The check for integers that are too large for a model's float32 inputs."""

from collections.abc import Iterable, Mapping

import numpy as np

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.recipe.stored import Feature


def check_exact(features: Mapping[str, Feature], names: Iterable[str]) -> None:
    """Refuses a feature whose changes would be lost in float32, such as epoch seconds."""
    for name in names:
        if name in features and (value := features[name].blurred):
            raise DataError(
                f"feature {name!r} is too large for the model, which takes float32: {value} would "
                f"arrive as {int(np.float32(value))}. Leave it out of SequenceWindower's features, "
                "or subtract a fixed number from it with FilterMapper. For a time, "
                "SequenceWindower's calendar gives the hour and the day."
            )
