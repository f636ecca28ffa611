"""A `module_file` as anyone would write it for stock Transform and Trainer."""

import keras
import tensorflow as tf
import tensorflow_transform as tft


def preprocessing_fn(inputs):
    return {"v": tft.scale_to_z_score(tf.cast(inputs["v"], tf.float32)), "y": inputs["y"]}


def run_fn(fn_args):
    spec = tft.TFTransformOutput(fn_args.transform_graph_path).transformed_feature_spec()
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(fn_args.train_files), "GZIP")
    batch = tf.io.parse_example(list(records.as_numpy_iterator()), spec)
    model = keras.Sequential([keras.Input(spec["v"].shape), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(batch["v"], tf.cast(batch["y"], tf.float32), verbose=0)
    module = tf.Module()
    module.seen, module.kernel = tf.Variable(tf.shape(batch["v"])), model.weights[0].value
    tf.saved_model.save(module, fn_args.serving_model_dir)
