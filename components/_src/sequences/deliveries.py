"""Which span a row came in, and whether earlier runs have seen it."""

import enum

import numpy as np

from tfx_sequences._src.columnar.columns import HIDDEN, Column, Table
from tfx_sequences._src.io.examples_folder import Delivery

AGE = HIDDEN + "age"  # As in `Delivery`.
ARRIVAL = HIDDEN + "arrival"  # An `Arrival`. Only a component with a history has this column.


class Arrival(enum.IntEnum):
    EARLIER = 0  # The history has this row.
    CORRECTED = 1  # The history has another row in its place.
    NEW = 2  # The history has none in its place.


def with_delivery(table: Table, delivery: Delivery, has_history: bool) -> Table:
    """Every row of `examples` is `NEW` until ties are settled."""
    added = {AGE: Column.of(np.full(table.rows, delivery.age, np.int32))}
    if has_history:
        arrival = Arrival.EARLIER if delivery.is_history else Arrival.NEW
        added[ARRIVAL] = Column.of(np.full(table.rows, arrival, np.int8))
    return table.with_columns(added)
