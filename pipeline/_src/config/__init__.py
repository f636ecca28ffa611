"""The YAML file that describes a pipeline."""
