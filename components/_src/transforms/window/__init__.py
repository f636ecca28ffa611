"""SequenceWindower's work: rows sorted into ranges, then windows.

Each range is told what it needs to know of its neighbours, and makes the windows that end in it.
"""
