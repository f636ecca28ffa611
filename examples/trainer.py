"""A whole Trainer module. It repeats no option: all it needs to know is in the recipe."""

import keras

import tfx_sequences as tfxs


def run_fn(fn_args):
    recipe = tfxs.Recipe.from_fn_args(fn_args)
    inputs = recipe.keras_inputs()
    hidden = keras.layers.LSTM(32)(inputs["history"])
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(hidden))
    model.compile("adam", "binary_crossentropy")
    model.fit(recipe.dataset(fn_args.train_files, batch_size=128), epochs=3)
    recipe.export(model, fn_args.serving_model_dir)
