"""How `init` gets from a table to a config. `guess.py` shows the order of the steps."""
