"""The drivers that run stages on Beam, and their handling of Beam's flags and jobs."""
