"""Examples with a recipe, and small models exported from it."""

import keras
import numpy as np
import tensorflow as tf
from tfx.components.trainer.fn_args_utils import FnArgs

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.lab import serialize

EXAMPLES = ROOT / "examples"
LABELLED = {"sequence_key": "k", "length": 4, "features": ["v", "u"], "label": "y", "horizon": 1}


def rows(count=30, keys="ab"):
    random = np.random.default_rng(0)
    return [
        {
            "k": key,
            "t": t,
            "v": float(random.normal(100 * place, 5)),
            "u": int(random.integers(50)),
            "y": int(t % 5 == 0),
        }
        for place, key in enumerate(keys, start=1)
        for t in range(count)
    ]


def arguments(*results, **more):
    return FnArgs(train_files=[f"{r.examples.uri}/Split-train/*" for r in results], **more)


def recipe_of(*results, **more):
    return tfxs.Recipe.from_fn_args(arguments(*results, **more))


def whole(recipe, result):
    (batch,) = recipe.dataset(arguments(result).train_files, 10**5, shuffle=False)
    return batch


def linear(recipe, *shape, activation=None):
    keras.utils.set_random_seed(0)
    inputs = recipe.keras_inputs()
    flat = keras.ops.concatenate([keras.layers.Flatten()(part) for part in inputs.values()], 1)
    output = keras.layers.Dense(int(np.prod(shape)), activation)(flat)
    return keras.Model(inputs, keras.layers.Reshape(shape)(output))


def served(path, raw, like):
    """Returns the model's outputs for the raw windows, in the order that `like` has them in."""
    by_place = {(row["k"][0], row["window_end"][0]): serialize(row) for row in raw.rows()}
    records = [by_place[row["k"][0], row["window_end"][0]] for row in like.rows()]
    model = tf.saved_model.load(str(path))
    outputs = model.signatures["serving_default"](tf.constant(records))
    return {name: value.numpy() for name, value in outputs.items()}


def column(result, name):
    return np.array([row[name] for row in result.rows()])
