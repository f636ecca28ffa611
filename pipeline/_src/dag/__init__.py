"""The pipeline's graph of TFX components, and the small components that only it has."""
