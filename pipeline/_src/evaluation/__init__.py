"""Evaluation by the stock Evaluator: `metric` configures it, and `results` reads its output."""
