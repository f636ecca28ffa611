"""Threads, routes and tails: what keeps the cores busy, and the cost linear in the data."""

import collections
import threading

import numpy as np
import pytest

from tests.support.lab import NAN
from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.in_process import run_operation, run_stages
from tfx_sequences._src.engine.routing import Route, address_of, tables_of
from tfx_sequences._src.engine.stages import Barrier, Each, Pinned
from tfx_sequences._src.engine.threads import Workers
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.sequences.ranges import sorted_by
from tfx_sequences._src.transforms.window.operation import Windowing


def in_threads(functions, inputs, threads):
    found = {}
    Workers(functions, inputs, found.__setitem__).run(threads)
    return [found[origin] for origin in sorted(found)]


def test_the_results_of_one_input_are_shared_among_threads():
    meeting = threading.Barrier(3, timeout=60)

    def meet(number):
        meeting.wait()
        yield -number

    assert in_threads([range, meet], [6], threads=3) == [0, -1, -2, -3, -4, -5]


def test_threads_finish_what_is_begun_before_they_read_on():
    held, most = set(), []

    def read(start):
        for number in range(start, start + 500):
            held.add(number)
            yield number

    def write(number):
        most.append(len(held))
        held.remove(number)
        yield number

    assert in_threads([read, write], [0, 500, 1000], threads=2) == list(range(1500))
    assert max(most) <= 4


def test_a_pinned_function_stays_in_this_thread_and_holds_the_reading_back():
    read = []

    def reading(number):
        read.append(number)
        yield number

    def where(number):
        yield threading.get_ident(), len(read) - number < 20

    found = in_threads([reading, Pinned(where), lambda pair: [pair]], range(500), threads=3)
    assert found == [(threading.get_ident(), True)] * 500


def test_an_error_in_one_thread_stops_the_others():
    def endless(_):
        while True:
            yield 0

    with pytest.raises(ZeroDivisionError):
        in_threads([endless, lambda zero: [1 / zero]], [None, None], threads=2)


def test_rows_for_many_destinations_reach_them_in_few_pieces():
    route, count, sent = Route("test", most_pieces=8), 400, []

    def send(block):
        numbers = np.random.default_rng(block).permutation(count)
        pieces = list(route.send(Table(count, {"to": Column.of(numbers)}), numbers, count))
        sent.append(len(pieces))
        return pieces

    def receive(group):
        (table,) = tables_of(group)
        yield address_of(group).number, table["to"].numpy().tolist(), len(group.values)

    found, _ = run_stages(range(100), [Each(send), *route.stages(), Each(receive)])
    assert {number: rows for number, rows, _ in found} == {n: [n] * 100 for n in range(count)}
    assert set(sent) == {10}
    assert max(pieces for *_, pieces in found) <= 40


def test_every_kind_of_column_survives_a_route():
    rows = [
        {"one": n, "two": [n, 0.5], "text": "é" * n, "ragged": list(range(n % 3)), "none": None}
        for n in range(1, 10)
    ]
    block, route = Block.from_dicts(rows), Route("test", most_pieces=2)
    stages = [
        Each(lambda table: route.send(table, np.arange(9) % 5, 5)),
        *route.stages(),
        Each(lambda group: Table.concat(tables_of(group)).to_dicts()),
    ]
    found, _ = run_stages([table_of(block)], stages)
    assert sorted(found, key=lambda row: row["one"]) == block.to_dicts()


def test_a_route_keeps_the_type_and_the_order_of_columns():
    numbers = np.arange(12)
    kinds = (np.uint8, np.float64, np.int16, np.uint64, np.float32, bool)
    columns = {f"\0{kind.__name__}": Column.of(numbers.astype(kind), rows=6) for kind in kinds}
    table = Table(6, {"z": Column.missing(6, "int"), **columns, "a": Column.of(numbers[:6])})
    route = Route("test", most_pieces=2)
    stages = [
        Each(lambda whole: route.send(whole, numbers[:6], 6)),
        *route.stages(),
        Each(tables_of),
    ]
    found, _ = run_stages([table], stages)
    joined = Table.concat(sorted(found, key=lambda row: row["a"].numpy()[0]))
    assert list(joined.columns) == list(table.columns)
    for name, column in table.columns.items():
        assert (joined[name].values, joined[name].width) == (column.values, column.width)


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
