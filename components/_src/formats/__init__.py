"""The version of every stored format, and the readers of older versions."""
