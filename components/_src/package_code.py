"""A version that changes whenever this package's code does."""

import functools
import hashlib
import importlib.util
from pathlib import Path

from tfx_sequences._version import __version__

# In a checkout these lie beside the components, and once installed among them.
_PARTS = ("tfx_sequences", "tfx_sequences.pipeline", "tfx_sequences.kubeflow")


@functools.cache
def package_version() -> str:
    """The release and a hash of the source files, as in `"1.2.0+3f9a0c1b7d2e"`."""
    specs = filter(None, map(importlib.util.find_spec, _PARTS))
    folders = [Path(spec.origin or "").parent for spec in specs]
    files = {file for folder in folders for file in folder.rglob("*.py")}
    digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return f"{__version__}+{hashlib.sha256(b''.join(digests)).hexdigest()[:12]}"
