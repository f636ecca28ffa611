"""From raw rows to a model's predictions, in this process."""
