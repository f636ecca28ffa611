"""SequenceWindower's work: a distributed sort by sequence and time, then windows.

Sorted rows are cut into *ranges* of equal size, also in the middle of a sequence, so no worker
holds more than a range. Each range is told what it needs to know of its neighbours, and makes
the windows that end in it.
"""
