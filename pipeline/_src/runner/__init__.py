"""Runs a configured pipeline on this machine, through TFX's command line."""
