"""Where files lie: on a disk, in S3, or on one of TensorFlow's file systems."""
