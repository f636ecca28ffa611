"""Finds, stores and runs users' functions."""
