"""Regridder, repeated on the rows that a model is asked about."""

from tfx_sequences._src.engine.in_process import run_stages
from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.operations.regridding.operation import Regridding
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.recipe.stored import Step
from tfx_sequences._src.records.block import Block, table_of
from tfx_sequences._src.records.columns import Table
from tfx_sequences._src.serving.histories import ANSWERED

_ANSWERED_FEATURE = "(answered)"  # Regridder keeps only features.


def regridded(table: Table, step: Step) -> Table:
    """The rows may lack the columns that hold answers."""
    options = RegridOptions.parse(step.options)
    aggregate = options.aggregates({name: c.kind for name, c in table.features.items()})
    if table[ANSWERED].kind:
        aggregate[_ANSWERED_FEATURE] = "max"
        table = Table(table.rows, {**table.features, _ANSWERED_FEATURE: table[ANSWERED]})
    operation = Regridding(options.model_copy(update={"aggregate": aggregate}))
    with prefixed(operation.name):
        blocks, _ = run_stages([Block("rows", table)], operation.stages())
    steps = Table.concat([table_of(block) for block in blocks])
    columns = dict(steps.columns)
    if _ANSWERED_FEATURE in columns:
        columns[ANSWERED] = columns.pop(_ANSWERED_FEATURE)
    return Table(steps.rows, columns)
