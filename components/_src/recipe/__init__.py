"""How examples were made, and what each of their features is to a model."""
