"""A report's keys and values, as a page spells them."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

_MOST_ITEMS = 60

# For keys that do not read well with spaces for their underscores.
_LABELS = {
    "aggregates": "How rows were combined",
    "batch_keys": "Keys with their own statistics",
    "boundaries": "Splits begin at",
    "classes": "Examples by class",
    "coverage": "Share within the band",
    "day_first": "Dates read day first",
    "files": "Files read",
    "groups": "Groups searched for neighbours",
    "history": "Earlier spans",
    "longest_run": "Rows in the longest run",
    "mae": "MAE",
    "mase": "MASE",
    "merged_values": "Values that may have merged",
    "missing": "Missing values",
    "not_finite": "Values that are not finite",
    "passed_over": "Files passed over",
    "relative_mae": "MAE over the baseline's",
    "rmse": "RMSE",
    "rows_by_dialect": "Rows by file layout",
    "rows_needed": "Rows that a window needs",
    "runs": "Runs without a gap",
    "short_runs": "Runs too short for a window",
    "synthetic": "Synthetic examples",
    "text_because": "Read as text because of",
    "types": "Column types",
    "unlabelled": "Examples without a label",
    "unseen_keys": "Examples with a key unseen in training",
}


def label(key: str) -> str:
    """Of one of our own keys. Users' names are never reworded."""
    return _LABELS.get(key, key.replace("_", " ").capitalize())


def shown(value: Any, nested: bool = False) -> str:
    """Any JSON value as a short line of text."""
    if isinstance(value, Mapping | list):
        pairs = value.items() if isinstance(value, Mapping) else ((None, item) for item in value)
        items = [
            ("" if key is None else f"{shown(key)}: ") + shown(item, nested=True)
            for key, item in itertools.islice(pairs, _MOST_ITEMS)
        ]
        more = [f"and {len(value) - len(items):,} more"] * (len(value) > len(items))
        line = ", ".join(items + more)
        return f"({line})" if nested else line or "none"
    if isinstance(value, bool) or value is None:
        return "none" if value is None else json.dumps(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else value.encode(errors="replace").decode()


def shortened(text: str, most: int) -> str:
    """On one line."""
    line = "".join(letter if letter.isprintable() else " " for letter in shown(text))
    return line if len(line) <= most else line[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"
