"""Reads tables, as people save them, into typed columns.

`discovery` finds the files, and `portions` divides large ones among workers. `reader` is the entry
point: it has one of the `readers` turn a file into `Cells`, which hold every value as text, and
applies `reshaping` and `missing`. `inference` then notes which forms of value each column has,
chooses one type from the forms in all files, and only then converts the cells.
"""
