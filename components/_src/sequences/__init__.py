"""Orders rows into sequences by their keys and times, with a sort that scales.

Rows are sorted by key and time, and cut into *ranges* of equal size, also in the middle of a
sequence, so no worker holds more than a range. Nothing here knows what a window is.
"""
