"""Examples as columns and blocks, and the codec between those and serialised tf.Examples."""
