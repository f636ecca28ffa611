from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel

from tfx_sequences._src.io.examples_folder import SEQUENCE_EXAMPLE
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.resample import resampling


class Spec(component.Spec):
    PARAMETERS = component.parameters(ResampleOptions)


class Executor(executor.Executor):
    OPTIONS = ResampleOptions
    PAYLOADS = (*executor.Executor.PAYLOADS, SEQUENCE_EXAMPLE)

    def job(self, request: executor.Request) -> executor.Job:
        source = self.source(request.inputs)
        return executor.Job(resampling(request.options, source.schema, source.upstream), source)


class Oversampler(component.Component):
    """Adds or drops examples, to exact class counts by `label`, or by a `repeats` feature.

    The output is shuffled, and depends on the examples and `seed` alone. Within a class, numbers
    of copies differ by at most one. Without `weight_feature`, copies stay byte for byte the same.

    Args:
        examples: A channel of Examples.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        label: The class feature: integers, text or whole floats. Examples without one pass through
            once.
        ratio: In (0, 1]. Every class is raised to at least `ratio` times the largest, rounded to
            nearest, halves up.
        undersample: Instead cut every class to at most the smallest divided by `ratio`, rounded
            likewise.
        counts: Instead `{class: final count}`, up or down. Other classes are unchanged.
        repeats: In place of `label`, a feature with each example's number of copies. 0 drops it,
            and a fraction is a seeded chance of one more. Negative or missing is an error.
        method: How examples are added. `"smote"`: a seeded point between an example and one of its
            nearest neighbours in its class. `"jitter"`: a copy with Gaussian noise. With both,
            originals are kept once.
        features: The floats that SMOTE and jitter measure and change. By default all that are
            inputs. Whole numbers stay whole, and padding and NaN stay. With SMOTE, numeric answers
            move along. The rest comes from the first example.
        neighbors: How many nearest neighbours SMOTE chooses among. Distances are in units of each
            feature's standard deviation in the class.
        noise: The standard deviation of jitter, in the same units.
        weight_feature: Adds a weight that undoes the resampling: the class's count before over
            after, or 1 / `repeats`. An existing feature is multiplied by it. In other splits it is
            1.
        splits: Each is resampled alone. The others pass through.
        seed: Decides every random choice, and the order.
        max_classes: More classes are refused.
        max_copies: More copies of one example are refused.
        max_output_bytes: A larger output, before compression, is refused before any is written.
        allow_empty: Accept a split that comes out empty. Otherwise that is an error that says why.
        max_record_bytes: A longer record or table row is refused, without being read whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = ResampleOptions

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
        method: Literal["copy", "smote", "jitter"] | RuntimeParameter = "copy",
        features: str | Sequence[str] | RuntimeParameter | None = None,
        neighbors: int | RuntimeParameter = 5,
        noise: float | RuntimeParameter = 0.05,
        weight_feature: str | RuntimeParameter | None = None,
        splits: str | Sequence[str] | RuntimeParameter = ("train",),
        seed: int | RuntimeParameter = 0,
        max_classes: int | RuntimeParameter = 10_000,
        max_copies: int | RuntimeParameter = 1_000_000,
        max_output_bytes: int | RuntimeParameter = 10**12,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = 268_435_456,
    ) -> None:
        self._set_up(locals(), input_examples=examples, schema=schema)
