"""The stages and counters that describe an operation, and the drivers that run them."""
