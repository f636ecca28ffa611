"""The recipe: how examples were made, and which role each feature has for a model."""
