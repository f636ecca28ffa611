"""The Joiner component and its executor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel, standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import prefixed
from tfx_sequences._src.options.base import MAX_RECORD_BYTES
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.join.operation import OTHER, Joining


class Spec(component.Spec):
    INPUTS: ClassVar[dict[str, Any]] = {
        **component.Spec.INPUTS,
        "other": ChannelParameter(type=standard_artifacts.Examples),
    }


class Executor(executor.Executor):
    OPTIONS = JoinOptions

    def source(self, request: executor.Request) -> executor.Source:
        source = super().source(request)
        with prefixed("other"):
            other = self._read_channel(request, "other")
        files = [*source.files, *(file._replace(split=OTHER) for file in other.files)]
        return source._replace(files=files, other=other.upstream)

    def operation(self, request: executor.Request, source: executor.Source) -> Joining:
        return Joining(request.options, source.schema, source.upstream, source.other)


class Joiner(component.Component):
    """Adds features to rows from a second table: by key, as of a time, or by counting events.

    Every row of `examples` is kept, once, in its split. It gets no value from a row of `other` that
    is later than itself. Without a match, the new features are missing, or the count is 0.

    Args:
        examples: The channel of rows to add to.
        other: The channel of the second table's rows. All its splits and spans count as one table.
        schema: A channel of a Schema for `examples`, which keeps types and widths the same from
            span to span.
        on: The keys. Without `order_by`, `other` may have only one row for each.
        order_by: The feature that holds the time. Each row gets the newest row of `other` at or
            before its own time. In a list, the later features break ties among the rows of `other`,
            or with `count_feature` among those of `examples`.
        other_on: The keys' names in `other`, if they differ.
        other_order_by: The time's name in `other`, if it differs.
        max_age: An older match is missing. It is a number in `order_by`'s unit or, for text times,
            a duration such as `"2h"`.
        timezone: The IANA zone whose calendar `max_age` follows. The default is an earlier step's
            zone, or else UTC.
        features: The features to take from `other`, by default all but its keys and its time. One
            that `examples` has too is an error.
        count_feature: The name of a feature to add instead, which counts the rows of `other` as
            events. Each counts on the first row at or after its time. If there is none, it counts
            on its key's last row, provided that this is within a given `max_age`.
        allow_empty: Whether to accept an empty output split, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    @explains_wrong_calls("Joiner")
    def __init__(
        self,
        *,
        examples: BaseChannel,
        other: BaseChannel,
        schema: BaseChannel | None = None,
        on: str | Sequence[str] | RuntimeParameter | None = (),
        order_by: str | Sequence[str] | RuntimeParameter | None = (),
        other_on: str | Sequence[str] | RuntimeParameter | None = (),
        other_order_by: str | RuntimeParameter | None = None,
        max_age: float | str | RuntimeParameter | None = None,
        timezone: str | RuntimeParameter | None = None,
        features: str | Sequence[str] | RuntimeParameter | None = None,
        count_feature: str | RuntimeParameter | None = None,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        self._set_up(locals())
