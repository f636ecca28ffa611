"""A config as TFX components, and the small components that only that pipeline has."""
