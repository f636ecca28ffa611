"""The drivers that run stages on Beam."""
