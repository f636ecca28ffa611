"""The built-in `preprocessing_fn`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import MASK


def preprocessing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> dict[str, Any]:
    """Passes the model's features through. The recipe and the network encode them.

    Transform cannot be given a recipe, so `custom_config` holds the `roles` that follow from the
    config alone. They only save work: the Trainer's recipe decides which outputs are inputs.
    """
    roles, outputs = custom_config["roles"], {}
    for name in sorted(inputs):
        if roles.get(name) in ("key", "time", "ignored") and name != MASK:
            continue
        if not isinstance(inputs[name], tf.Tensor):
            raise DataError(
                f"feature {name!r} is missing in some windows, or varies in length, which the "
                "built-in model cannot take. Fill it in, or list it in model.ignore."
            )
        outputs[name] = inputs[name]
    return outputs
