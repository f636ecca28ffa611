"""Guesses a config from a table, for `init`. `guess.py` shows the order of the steps."""
