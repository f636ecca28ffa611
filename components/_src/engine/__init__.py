"""Stages and counters, and the drivers that run them."""
