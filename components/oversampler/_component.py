"""The Oversampler component and its executor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel

from tfx_sequences._src.io.examples_folder import SEQUENCE_EXAMPLE, are_packed
from tfx_sequences._src.options.base import MAX_OUTPUT_BYTES, MAX_RECORD_BYTES
from tfx_sequences._src.options.resample import ResampleMethod, ResampleOptions
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.resample import Copying, resampling


class Executor(executor.Executor):
    OPTIONS = ResampleOptions
    PAYLOADS = (*executor.Executor.PAYLOADS, SEQUENCE_EXAMPLE)

    def operation(self, request: executor.Request, source: executor.Source) -> Copying:
        is_packed = are_packed(source.files)
        return resampling(request.options, source.schema, source.upstream, is_packed=is_packed)


class Oversampler(component.Component):
    """Adds or drops examples, to reach exact class counts or as a `repeats` feature says.

    The output is shuffled, and depends only on the examples and `seed`. Within a class, the numbers
    of copies differ by at most one. Without `weight_feature`, copies are identical byte for byte.
    Packed windows stay packed, each with its number of copies, and are shuffled as they are read.

    Args:
        examples: The channel of Examples to read.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        label: The feature that holds the class, as integers, text or whole floats. Examples without
            it pass through once.
        ratio: A number in `(0, 1]`. Every class is raised to at least `ratio` times the largest,
            rounded to the nearest integer, with halves up.
        undersample: Whether instead to cut every class to at most the smallest divided by `ratio`,
            rounded in the same way.
        counts: The final count of some classes, in place of `ratio`. It may raise or lower them,
            and leaves other classes unchanged.
        repeats: In place of `label`, a feature with each example's number of copies. 0 drops it,
            and a fraction is a seeded chance of one more. A negative or missing value is an error.
        method: How examples are added. `"copy"` repeats them. `"smote"` takes a seeded point
            between an example and one of its nearest neighbours in its class. `"jitter"` adds
            Gaussian noise to a copy. The last two keep each original once.
        features: The floats that SMOTE and jitter measure and change, by default all float inputs.
            Whole numbers stay whole, and padding and NaN stay. SMOTE moves numeric labels and
            targets along. Everything else comes from the first example.
        neighbors: How many nearest neighbours SMOTE chooses among. Distances are in units of each
            feature's standard deviation in the class.
        noise: The standard deviation of jitter, in the same units.
        weight_feature: The name of a weight that undoes the resampling: the class's count before
            divided by its count after, or `1 / repeats`. It is 1 in other splits. An existing
            feature of that name is multiplied by it.
        splits: The splits to resample, each by itself. The others pass through.
        seed: The seed of every random choice, and of the order.
        max_classes: The number of classes above which the input is refused.
        max_copies: The number of copies of one example above which the job is refused.
        max_output_bytes: The estimated uncompressed size above which the output is refused, before
            any of it is written.
        allow_empty: Whether to accept an empty output split, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    @explains_wrong_calls("Oversampler")
    def __init__(
        self,
        *,
        examples: BaseChannel,
        schema: BaseChannel | None = None,
        label: str | RuntimeParameter | None = None,
        ratio: float | RuntimeParameter = 1.0,
        undersample: bool | RuntimeParameter = False,
        counts: Mapping[Any, int] | None = None,
        repeats: str | RuntimeParameter | None = None,
        method: ResampleMethod | RuntimeParameter = "copy",
        features: str | Sequence[str] | RuntimeParameter | None = None,
        neighbors: int | RuntimeParameter = 5,
        noise: float | RuntimeParameter = 0.05,
        weight_feature: str | RuntimeParameter | None = None,
        splits: str | Sequence[str] | RuntimeParameter = ("train",),
        seed: int | RuntimeParameter = 0,
        max_classes: int | RuntimeParameter = 10_000,
        max_copies: int | RuntimeParameter = 1_000_000,
        max_output_bytes: int | RuntimeParameter = MAX_OUTPUT_BYTES,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        self._set_up(locals())

    def _writes_packs(self, given: Mapping[str, Any], is_given_packs: bool) -> bool:
        return is_given_packs and given["method"] == "copy"
