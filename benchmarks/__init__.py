"""Our components beside what people use today. Run with `make bench`."""
