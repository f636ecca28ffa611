"""Shuffling rows to their destinations, in few pieces and unchanged."""

import numpy as np

from tfx_sequences._src.columnar.block import Block, table_of
from tfx_sequences._src.columnar.columns import Column, Table
from tfx_sequences._src.engine.in_process import run_stages
from tfx_sequences._src.engine.routing import Route, address_of, tables_of
from tfx_sequences._src.engine.stages import Each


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
