"""Turns raw rows into a model's predictions, in this process."""
