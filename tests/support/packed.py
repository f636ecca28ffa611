"""Reads packed windows: through our readers, and from their documented format with protobuf."""

import itertools
import json
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfx_sequences as tfxs
from tests.support.lab import parse
from tfx_sequences._src.io import examples_folder
from tfx_sequences._src.packed.layout import NOTICE


def without_empty(example):
    return {name: values for name, values in example.items() if len(values)}


def windows(result, split="train"):
    """Returns a split's examples as our NumPy reader gives them, plain or packed."""
    files = examples_folder.find_split(result.examples.uri, split)
    tables = examples_folder.read_tables(files)
    return [without_empty(example) for table in tables for example in table.to_dicts()]


def is_packed(result):
    firsts = [file[0] for split in result.splits for file in result.files(split) if file]
    return bool(firsts) and all(first.startswith(NOTICE) for first in firsts)


def records(result, split="train"):
    paths = sorted(map(str, Path(result.examples.uri, f"Split-{split}").iterdir()))
    return tf.data.TFRecordDataset(paths, "GZIP")


def unpacked(result, split="train", **options):
    """Returns a split's examples as the tf.data transform gives them."""
    found = []
    for batch in tfxs.data.unpack(records(result, split), **options):
        lists = [
            values.to_list() if isinstance(values, tf.RaggedTensor) else values.numpy().tolist()
            for values in batch.values()
        ]
        found += [
            without_empty(dict(zip(batch, row, strict=True))) for row in zip(*lists, strict=True)
        ]
    return found


def by_the_manual(result, split="train"):
    """Returns raw windows as docs/reference/formats.md says to read them, with no code of ours."""
    found = []
    for header, *stretches in filter(None, result.files(split)):
        layout = json.loads(header.partition(b"\n")[2])
        assert (layout["format_version"], layout["normalizations"]) == (1, [])
        for record in stretches:
            found += _windows_of(layout, record)
    return found


def _windows_of(layout, record):
    stored, texts = parse(record), tf.train.Example.FromString(record).features.feature

    def lists(name, kind, width, count):
        values = stored.get(name, [])
        if kind == "text":
            ends = np.cumsum([0, *stored.get(f"sizes/{name}", [])])
            values = [texts[name].bytes_list.value[0][a:b] for a, b in itertools.pairwise(ends)]
        ends = np.cumsum([0, *([width] * count if width else stored[f"counts/{name}"])])
        return [values[ends[at] : ends[at + 1]] for at in range(count)]

    rows = {n: lists(f"rows/{n}", *f, stored["row_count"][0]) for n, f in layout["series"].items()}
    own = {
        n: lists(f"windows/{n}", *f, len(stored["last"])) for n, f in layout["per_window"].items()
    }
    for number, last in enumerate(stored["last"]):
        back = range(layout["length"] - 1, -1, -1)
        real = stored["real_rows"][number]
        history = [last - n * layout["dilation"] if n < real else -1 for n in back]
        future = [last + layout["lead"] + 1 + n for n in range(layout["horizon"])]
        window = {name: values[number] for name, values in own.items()}
        for part, places in (("history", history), ("future", future)):
            for name, series in layout[part].items():
                window[name] = [value for place in places for value in rows[series][place]]
        yield from [without_empty(window)] * stored["copies"][number]
