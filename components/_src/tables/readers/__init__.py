"""One reader for each file format. Each yields `Cells`, which hold the values as text."""
