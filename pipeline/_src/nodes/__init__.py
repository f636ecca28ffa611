"""The small components that only the configured pipeline has."""
