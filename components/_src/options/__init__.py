"""The models that check options, shared by the TFX, Beam and tf.data APIs and by configs."""
