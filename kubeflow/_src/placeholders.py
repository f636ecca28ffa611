"""Keeps users' text from being taken for a placeholder.

On its way to a pod a value passes Argo and KFP's launcher, which replace `{{...}}`, and
Kubernetes, which replaces `$(NAME)` and `$$`. None of them escapes what it puts in.
"""

import re
from typing import Any

from tfx_sequences._src.errors import OptionError, quoted

_RISKY = re.compile(r"\{\{|\$[($]")
# These are documented ways to ask the backend for a value, so they are meant to be replaced.
_MEANT = re.compile(r"\{\{\$\.pipeline_\w+\}\}|\{\{\$\.workspace_path\}\}[^{$]*")


def would_change(value: Any) -> bool:
    return isinstance(value, str) and bool(_RISKY.search(value)) and not _MEANT.fullmatch(value)


def escaped(json_text: str) -> str:
    """The same JSON, spelt so that nothing replaces a part of it."""
    return json_text.replace("{{", r"\u007b\u007b").replace("$", r"\u0024")


def check_run_parameter(name: str, value: Any) -> None:
    """A run parameter reaches the backend as it is, so it cannot be escaped."""
    if would_change(value):
        raise OptionError(
            f"the run parameter {name}={quoted(value)} holds '{{{{', '$(' or '$$', which the "
            "cluster would replace. Choose a value without them, or make it a fixed option."
        )
