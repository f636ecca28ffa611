"""Infers the type of each column from its cells, and converts the cells to that type."""
