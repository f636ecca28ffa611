"""The source code of a user's function, as a recipe stores it."""

import hashlib

from pydantic import Field

from tfx_sequences._src.options.base import Options


class Code(Options):
    """The code of a user's function, for repeating it and for noticing that it was edited.

    Attributes:
        source: the text of the module that holds it, if that has one.
        fingerprint: for a function at an import path, a hash of the files that name and define it.
        modules: the texts of the user's other modules that it imports, directly or not, by paths
            such as `"prep/units.py"`.
    """

    source: str | None = None
    fingerprint: str | None = None
    modules: dict[str, str] = Field(default_factory=dict)

    def is_like(self, other: "Code") -> bool:
        """Tells whether both are the same code. Version 1 of a recipe has no `modules`."""
        alike = self.modules == other.modules or not (self.modules and other.modules)
        return alike and (self.source, self.fingerprint) == (other.source, other.fingerprint)

    def cache_key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
