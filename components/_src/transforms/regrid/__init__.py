"""Regridder's work: rows are summarised by step in each block, sorted into ranges, and finished.

Summaries combine to the same result in any order, so a step may hold any number of rows.
"""
