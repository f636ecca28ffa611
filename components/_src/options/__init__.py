"""What each transform accepts: shared by components, Beam, tf.data and configs."""
