"""JSON Lines whose objects hold only single values, as most do, read without a loop over rows.

A pattern proves that the lines are such. Their punctuation then tells where each value lies.
"""

import json
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_sequences._src.columnar.columns import Column, grouped
from tfx_sequences._src.tables.text_bytes import TextBytes, matches_whole

# No quote is escaped, so every second one opens a string.
_STRING = r'"(?:[^"\\\x00-\x1f]|\\[\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|NaN|-?Infinity"
_PAIR = rf" *{_STRING} *: *(?:{_STRING}|{_NUMBER}|true|false|null) *"
_OBJECT = rf"\{{{_PAIR}(?:,{_PAIR})*\}} *"
_LINES = rf"(?:{_OBJECT}\n)*(?:{_OBJECT})?"


def flat_columns(data: bytes, only: Collection[str], most: int) -> dict[str, Column] | None:
    """What Python's parser would give for UTF-8 lines, or None if it takes that parser.

    Args:
        only: If there are any, other columns come without values.
        most: Lines with more keys than this are left to that parser.
    """
    if len(data) >= 2**31 or not matches_whole(data, _LINES):
        return None
    codes = np.frombuffer(data, np.uint8)
    marks = _punctuation(codes)
    kinds = codes.take(marks)
    is_colon = kinds == ord(":")
    bounds = pa.py_buffer((marks + is_colon).astype(np.int32))
    pieces = pa.Array.from_buffers(pa.string(), len(marks) - 1, [None, bounds, pa.py_buffer(data)])
    colons = np.flatnonzero(is_colon)
    row_of = np.cumsum(kinds.take(colons - 1) == ord("{")) - 1
    rows = int(row_of[-1]) + 1

    keys = pieces.take(colons - 1).dictionary_encode()  # Such as `, "name":`.
    if len(keys.dictionary) > most:
        return None
    spelt = [json.loads(key[1:-1]).strip() for key in keys.dictionary.to_pylist()]
    names = list(dict.fromkeys(spelt))
    numbers = {name: number for number, name in enumerate(names)}
    name_of = np.array([numbers[name] for name in spelt]).take(keys.indices.to_numpy())

    columns = {}
    for number, pairs in grouped(name_of):
        name, own_rows = names[number], row_of.take(pairs)
        if only and name not in only:
            columns[name] = Column(pa.array([], pa.string()), rows, 0)
            continue
        if (own_rows[1:] == own_rows[:-1]).any():  # An object has this key twice.
            return None
        try:
            values, present = _values(pc.ascii_trim(pieces.take(colons.take(pairs)), " "))
        except UnicodeEncodeError:
            return None
        lengths = 1 if len(values) == rows else np.bincount(own_rows[present], minlength=rows)
        columns[name] = Column(values, rows, lengths)
    return columns


def _punctuation(codes: np.ndarray) -> np.ndarray:
    """Where the braces, commas and colons outside strings are."""
    found = codes == ord('"')
    for mark in b"{},:":
        found |= codes == mark
    marks = np.flatnonzero(found)
    is_quote = codes.take(marks) == ord('"')
    return marks.compress(~(np.logical_xor.accumulate(is_quote) | is_quote))


def _values(literals: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The texts of those that are not null or NaN, and which those are."""
    view = TextBytes(literals)
    first = view.data.take(view.bounds[:-1])
    present = (first != ord("n")) & (first != ord("N"))
    if (first == ord('"')).any():
        literals = pc.ascii_trim(literals, '"')
        if (view.data == ord("\\")).any():
            literals = _unescaped(literals)
        literals = pc.utf8_trim_whitespace(literals)
    for word in ("True", "False"):  # As Python spells them.
        if (chosen := first == ord(word[0].lower())).any():
            literals = pc.if_else(pa.array(chosen), word, literals)
    return (literals if present.all() else literals.filter(pa.array(present))), present


def _unescaped(texts: pa.Array) -> pa.Array:
    encoded = texts.dictionary_encode()
    decoded = json.loads('["' + '","'.join(encoded.dictionary.to_pylist()) + '"]')
    return pa.array(decoded, pa.string()).take(encoded.indices)
