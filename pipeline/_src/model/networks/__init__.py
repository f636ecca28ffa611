"""Keras networks, a file each. Each ends in a plain layer, to which a task gives meaning."""
