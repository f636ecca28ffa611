"""How public ops are traced."""

from typing import cast

import tensorflow as tf

from tfx_sequences._src.options.signatures import Function


def without_autograph(function: Function) -> Function:
    """No op branches on a tensor, and AutoGraph would only warn of the Python it cannot read."""
    return cast(Function, tf.autograph.experimental.do_not_convert(function))
