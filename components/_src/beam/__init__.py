"""The public Beam transforms."""
