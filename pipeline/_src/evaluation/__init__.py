"""Evaluation by TFX's Evaluator: how it is configured and fed, and how its output is read."""
