"""Hypothesis strategies for rows and options."""

import collections

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from tests.support import reference
from tests.support.in_memory import run_operation
from tests.support.lab import bag, parse, serialize
from tfx_sequences._src.engine import memory
from tfx_sequences.beam import Block

ZONES = ["Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kolkata"]
# Tracing a dataset, or starting Beam with side inputs, takes a good part of a second.
fewer = settings(max_examples=settings.default.max_examples // 5)
one_of = st.sampled_from
sizes = st.builds(
    memory.Sizes,
    block=one_of([100, 400, 1 << 20]),
    group=one_of([100, 200, 500, 1 << 20]),
    shard=one_of([300, 1 << 20]),
)
# A few ranges and shards, for rules that do not depend on a range having only a row or two.
coarse_sizes = st.builds(
    memory.Sizes,
    block=one_of([400, 1 << 20]),
    group=one_of([600, 1500, 1 << 20]),
    shard=one_of([3000, 1 << 20]),
)
seeds = st.integers(0, 2**32)


def shuffled_blocks(rows, seed):
    """Shuffles the rows into blocks of uneven size."""
    random = np.random.default_rng(seed)
    cuts = np.sort(random.integers(len(rows) + 1, size=random.integers(4)))
    parts = np.split(random.permutation(len(rows)), cuts)
    return [Block.from_records([serialize(rows[i]) for i in part]) for part in parts]


def staged(operation, rows, size, seed):
    """Runs an operation in this process. Returns its rows by split, and its report."""
    operation.sizes = size
    blocks, report = run_operation(operation, shuffled_blocks(rows, seed), ["train"])
    found = collections.defaultdict(list)
    for block in blocks:
        found[block.split] += map(parse, block.to_records())
    return found, report


@st.composite
def readings(draw):
    random, rows = np.random.default_rng(draw(seeds)), []
    holes = draw(one_of([0, 0.1, 0.6]))
    for key in draw(one_of([["a"], ["a", "b", "c"], [7, 8]])):
        steps = random.choice([1, 2, 5], random.integers(1, 30), p=[0.85, 0.1, 0.05])
        for t in np.cumsum(steps).tolist():
            x, n = (None if random.random() < holes else int(random.integers(-3, 9)) for _ in "xn")
            rows.append({"id": key, "t": t, "x": x if x is None else x / 4, "n": n})
    rows[0].update(x=0.0, n=1)  # Some row must show each feature's type.
    return rows


@st.composite
def window_options(draw):
    o = {
        "length": draw(st.integers(1, 5)),
        "shift": draw(st.integers(1, 4)),
        "dilation": draw(st.integers(1, 3)),
        "horizon": draw(st.integers(0, 3)),
        "align": draw(one_of(["start", "end"])),
        "short": draw(one_of(["drop", "pad"])),
        "missing": draw(one_of(["keep", "ffill", "drop"])),
        "max_gap": draw(one_of(["none", 1, 2])),
        "max_windows": draw(one_of([None, None, 1, 3])),
    }
    if o["max_gap"] != "none" and draw(st.integers(0, 2)) == 0:
        o["align"] = "clock"
    o["shuffle"] = draw(st.booleans())
    o["lead"] = draw(st.integers(0, 2)) if o["horizon"] else 0
    if draw(st.booleans()):
        o["label"] = draw(one_of("xn"))
        o["label_reduce"] = draw(one_of(["last", *reference.REDUCERS]))
    # Targets need the whole horizon. `events.py` has the labels that an event settles before that.
    may_settle = o.get("label_reduce") in ("any", "max")
    if o["horizon"] and ("label" not in o or may_settle or draw(st.booleans())):
        o["targets"] = draw(one_of([["x"], ["n"], ["x", "n"]]))
    if "label" in o or "targets" in o:
        o["missing_targets"] = draw(one_of(["drop", "keep"]))
    predicted = [o.get("label"), *o.get("targets", [])]
    if o["horizon"] and draw(st.booleans()):
        o["known_future"] = [name for name in "xn" if name not in predicted]
    o["features"] = draw(one_of([["x", "n"], ["x", "n"], ["x"], ["n"]]))
    if "label" in o and not o["horizon"]:
        o["features"] = [name for name in "xn" if name != o["label"]]
    splits = [{"split_at": {"eval": 12}}, {"split_at": {"test": 20, "eval": 9}}]
    o.update(draw(one_of([{}, *splits, {"split_by_sequence": {"train": 2, "eval": 1}}])))
    return {**o, "sequence_key": "id", "order_by": "t", "allow_empty": True}


def expected_windows(rows, options):
    gappy = any(row["x"] is None for row in rows)
    found = reference.windows(rows, {**options, "x_is_gappy": gappy})
    return {split: bag(windows) for split, windows in found.items()}
