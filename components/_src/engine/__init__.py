"""Stages and tallies, and the drivers that run them."""
