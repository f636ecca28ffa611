"""Keeps windows that end below 11 degrees, and adds how much the temperature has risen."""


def filter_map_fn(windows):
    temp = windows["temp"]
    return {**windows, "rise": temp[:, -1] - temp[:, 0]}, temp[:, -1] < 11
