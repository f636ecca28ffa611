"""Packed windows, which store each row once: their format, and the ways to unpack them."""
