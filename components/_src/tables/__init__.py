"""Tables as people save them, read as typed columns.

Every file is first read as text *cells*. The *forms* that occur in each column are noted, a type
is decided from the forms in all files, and only then are the cells converted.
"""
