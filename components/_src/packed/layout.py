"""The header of a file of packed windows, which says how the file's records become windows."""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pydantic

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.formats import versions
from tfx_sequences._src.options.normalize import CENTER, SCALE, FutureFeatures, NormalizeOptions
from tfx_sequences._src.options.window import MASK
from tfx_sequences._src.tf_ops.window import WindowShape

# A header begins with this. To protobuf, "W" is a wire type that does not exist, so every parser of
# tf.Examples fails on a packed file. TensorFlow's quotes the text in its error.
NOTICE = (
    b"Windows in this file are packed, and only tfx-sequences can read them. For any other reader, "
    b"pass packed=False to SequenceWindower.\n"
)


class Form(NamedTuple):
    """A column's type, and its number of values in each row or window, if that is fixed."""

    type: str | None
    width: int | None


@dataclasses.dataclass(frozen=True)
class Normalization:
    """A BatchNormalizer's step, with any statistics that it has fitted."""

    options: dict[str, Any]
    future_features: dict[str, FutureFeatures]
    statistics: dict[str, Any] | None = None

    @functools.cached_property
    def _options(self) -> NormalizeOptions:
        return NormalizeOptions.parse(self.options)

    @property
    def reads(self) -> list[str]:
        """The features that it needs. It also reads the mask, if there is one."""
        return [*self._options.features, *self._options.measured, *self._options.batch_key]

    @property
    def changes(self) -> list[str]:
        futures = [name for found in self.future_features.values() for name in found.names]
        return [*self._options.features, *futures]

    @property
    def adds(self) -> list[str]:
        return [name + suffix for name in self._options.features for suffix in (CENTER, SCALE)]

    @functools.cached_property
    def _fitted(self) -> Any:
        from tfx_sequences._src.tf_ops.fitted_statistics import FittedStatistics

        return FittedStatistics(self.statistics) if self.statistics else None

    def apply(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        """Normalises a batch of tensors. Raw windows need no TensorFlow, so it is imported late."""
        from tfx_sequences._src.tf_ops.features import normalize_with

        statistics = self._fitted.lookup(batch)[0] if self._fitted else None
        return normalize_with(batch, self._options, self.future_features, statistics)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Says which features the windows have, and where their values lie.

    Attributes:
        series: The columns that are stored once for each row.
        history, future: The features that are cut from those columns, each with its column's name.
        per_window: The features that are stored once for each window, such as keys and labels.
        normalizations: The steps to apply to the windows, in order, once they are cut.
    """

    length: int
    dilation: int
    lead: int
    horizon: int
    series: dict[str, Form]
    history: dict[str, str]
    future: dict[str, str]
    per_window: dict[str, Form]
    normalizations: tuple[Normalization, ...] = ()

    @functools.cached_property
    def shape(self) -> WindowShape:
        return WindowShape(self.length, 1, self.dilation, self.lead, self.horizon)

    @property
    def has_padding(self) -> bool:
        return MASK in self.history

    @property
    def window_values(self) -> int:
        """The number of values in a window, with one for each feature whose width varies."""
        cut = ((self.history, self.length), (self.future, self.horizon))
        sizes = [rows * (self.series[name].width or 0) for of, rows in cut for name in of.values()]
        return sum(sizes) + sum(form.width or 1 for form in self.per_window.values())

    def only(self, wanted: Iterable[str]) -> "Layout":
        """Returns a layout with no more than is needed for these features."""
        names, steps = {*wanted, MASK}, list[Normalization]()
        for step in reversed(self.normalizations):
            if names.intersection([*step.changes, *step.adds]):
                names.update(step.reads)
                steps.insert(0, step)
        history, future = (
            {name: column for name, column in cut.items() if name in names}
            for cut in (self.history, self.future)
        )
        return dataclasses.replace(
            self,
            series={name: self.series[name] for name in (*history.values(), *future.values())},
            history=history,
            future=future,
            per_window={name: form for name, form in self.per_window.items() if name in names},
            normalizations=tuple(steps),
        )

    @functools.cached_property
    def header(self) -> bytes:
        """The first record of a file."""
        document = {"format_version": versions.PACKED.version, **dataclasses.asdict(self)}
        return NOTICE + json.dumps(document, sort_keys=True).encode()

    def __reduce__(self) -> tuple[Any, ...]:
        return layout_of, (self.header,)


def layout_of(record: bytes | None) -> Layout | None:
    """Parses a header. Any other record gives None."""
    return _parsed(record) if record and record.startswith(NOTICE) else None


@functools.lru_cache(maxsize=8)
def _parsed(header: bytes) -> Layout:
    try:
        document = json.loads(header.removeprefix(NOTICE))
        versions.PACKED.check(document, "it")
        return pydantic.TypeAdapter(Layout).validate_python(document)
    except (json.JSONDecodeError, pydantic.ValidationError):
        raise DataError("the header of its packed windows is damaged. Write them anew.") from None
