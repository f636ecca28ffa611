"""Examples as columnar blocks, and as TFRecord files."""
