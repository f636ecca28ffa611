"""The built-in model: its preprocessing, its training, and its serving signatures."""
