"""Evaluation by the stock Evaluator: `extraction` scores batches, and `metric` adds them up."""
