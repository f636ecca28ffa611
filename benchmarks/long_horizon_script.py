"""The long-horizon job as one would script it: it cuts windows as it uses them, and checks nothing.

`python long_horizon_script.py TABLE FOLDER LENGTH HORIZON` exports a model, and prints its MAE.
"""

import sys

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

STEPS, BATCH, LARGE_BATCH = 2000, 128, 4096


def main(table, folder, length, horizon):
    rows = pd.read_csv(table, parse_dates=["time"]).sort_values(["series", "time"])
    load = rows["load"].to_numpy(np.float32).reshape(rows["series"].nunique(), -1)
    series, hours = load.shape
    boundary, values = hours * 4 // 5, tf.constant(load.ravel())

    def starts(first, last):
        return (np.arange(series)[:, None] * hours + np.arange(first, last + 1)).ravel()

    def cut(first_rows):
        windows = tf.gather(
            values, first_rows[:, None] + tf.range(length + horizon, dtype=tf.int64)
        )
        history, future = windows[:, :length], windows[:, length:]
        center = tf.reduce_mean(history, axis=1, keepdims=True)
        scale = tf.math.reduce_std(history, axis=1, keepdims=True)
        return (history - center) / scale, (future - center) / scale, scale

    keras.utils.set_random_seed(0)
    history = keras.Input([length])
    last = history[:, -1:]
    moves = keras.layers.Dense(horizon, kernel_initializer="zeros")(
        (history - last) * length**-0.25
    )
    model = keras.Model(history, last + moves)
    schedule = keras.optimizers.schedules.CosineDecay(0.003, STEPS)
    model.compile(keras.optimizers.Adam(schedule), "mae", steps_per_execution=500)
    train = np.random.default_rng(0).permutation(starts(0, boundary - length - horizon))
    batches = tf.data.Dataset.from_tensor_slices(train[: STEPS * BATCH].reshape(STEPS, BATCH))
    model.fit(batches.map(lambda first_rows: cut(first_rows)[:2]).prefetch(2), verbose=0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)])
    def total_error(first_rows):
        history, future, scale = cut(first_rows)
        return tf.reduce_sum(tf.abs(model(history) - future) * scale)

    held_out = starts(boundary - length, hours - length - horizon)
    parts = np.split(held_out, range(LARGE_BATCH, len(held_out), LARGE_BATCH))
    error = sum(float(total_error(part)) for part in parts)
    model.export(folder)
    print(error / len(held_out) / horizon)


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(int, sys.argv[3:]))
