"""The tf.data transforms."""
