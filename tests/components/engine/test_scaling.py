"""What keeps the cost of a shuffle linear in the data: sorting, barriers and tails."""

import collections

import numpy as np
import pytest

from tests.support.in_memory import run_operation
from tests.support.lab import NAN
from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.in_process import run_stages
from tfx_sequences._src.engine.stages import Barrier, Each
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.sequences.ranges import sorted_by
from tfx_sequences._src.transforms.window.operation import Windowing


@pytest.mark.parametrize("spread", [3, 2**62], ids=["narrow", "too wide to pack"])
def test_rows_sort_as_python_sorts_them(spread):
    random = np.random.default_rng(0)
    columns = {
        "hash": random.integers(2**64, size=5, dtype=np.uint64).repeat(400),
        "text": random.choice(np.array([b"b", b"", b"ab", b"\xff"], object), 2000),
        **{name: random.integers(-spread, spread, 2000) for name in "abcde"},
    }
    table = Table(2000, {name: Column.of(values) for name, values in columns.items()})
    rows = table.to_dicts()
    assert sorted_by(table, list(columns)).to_dicts() == sorted(rows, key=lambda r: [*r.values()])


def test_a_barrier_holds_only_a_few_summaries_that_can_be_condensed():
    barrier = Barrier(lambda _, held: (sum(held), len(held) < 40), lambda held: [sum(held)])
    found, _ = run_stages(range(1000), [Each(lambda n: [(n, 1)]), barrier])
    assert found == [(n, (1000, True)) for n in range(1000)]


def test_a_range_gets_only_the_tails_that_it_needs(monkeypatch):
    """Here those of the range before it, and of the first, which has the only value to fill in."""
    monkeypatch.setattr(memory, "SIZES", memory.Sizes(group=1000))
    received, attach = collections.Counter(), Windowing._attach

    def counting(self, group):
        received[len(group.values) - 1] += 1
        return attach(self, group)

    monkeypatch.setattr(Windowing, "_attach", counting)
    options = WindowOptions.parse({"order_by": "t", "length": 3, "missing": "ffill"})
    rows = Block.from_dicts({"t": t, "v": NAN if t % 1999 else 7.0} for t in range(2000))
    blocks, _ = run_operation(Windowing(options), [rows], ["train"])
    assert [w["v"] for block in blocks for w in block.to_dicts()] == [[7.0] * 3] * 1998
    assert received[2] > 30
    assert max(received) == 2
