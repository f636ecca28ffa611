"""A user's function, as a recipe stores it."""

from tfx_sequences._src.options.base import Options


class Code(Options):
    """A user's function.

    Attributes:
        source: the text of the module that holds it, if that has one.
        fingerprint: for a function at an import path, a hash of the files that name and define it.
    """

    source: str | None = None
    fingerprint: str | None = None
