"""The `preprocessing_fn` for a user's `run_fn` that comes without one."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.window import MASK


def preprocessing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> dict[str, Any]:
    """Passes the model's features through.

    Transform cannot be given a recipe, so `custom_config` holds the `roles` that follow from the
    config alone. They only save work: the Trainer's recipe decides which outputs are inputs.
    """
    roles, outputs = custom_config["roles"], {}
    for name in sorted(inputs):
        if roles.get(name) in ("key", "time", "ignored") and name != MASK:
            continue
        if not isinstance(inputs[name], tf.Tensor):
            raise DataError(
                f"feature {name!r} is missing in some windows, or varies in length. Fill it in, "
                "list it in model.ignore, or write a preprocessing_fn."
            )
        outputs[name] = inputs[name]
    return outputs
