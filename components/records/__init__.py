"""Internal: tables and TFRecord files as columnar blocks, and back."""
