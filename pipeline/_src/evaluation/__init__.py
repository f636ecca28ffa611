"""How the stock Evaluator judges a task: `extraction` scores batches, and `metric` adds them up."""
