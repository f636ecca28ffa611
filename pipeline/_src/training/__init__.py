"""The built-in `preprocessing_fn` and `run_fn`, and the plan that a Trainer is given."""
