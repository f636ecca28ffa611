"""Runs stages as plain Beam: the runner shuffles and holds the data, and plans are side inputs.

The public transforms always run this way, as do the components on Dataflow, Flink and Spark.

The graph forks only at a barrier and at the end. Counters, and values for a later shuffle, travel
with the data as parcels. Flink's planner walks every path through a job, so each further fork
would multiply its time.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.pvalue import AsList, AsSingleton, TaggedOutput

from tfx_sequences._src.columnar.vocabulary import Vocabulary
from tfx_sequences._src.engine.beam import launching
from tfx_sequences._src.engine.counters import Counters
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.scratch import Scratch, pack, unpack
from tfx_sequences._src.engine.stages import (
    Barrier,
    Finished,
    FusedStage,
    Group,
    Sent,
    Shuffle,
    Stage,
    fuse,
    name_of,
    through,
)
from tfx_sequences._src.errors import OptionError, prefixed

# The outputs at a fork: for the plan or the final count, and all the rest.
_COLLECTED, _ONWARD = "collected", "onward"

# What travels between fused stages: "<kind>/<key>" and packed values, as GroupByKey gives them.
_Parcel = tuple[str, Iterable[bytes]]
_PARCELS = beam.typehints.KV[str, beam.typehints.Iterable[bytes]]
_PAIRS = beam.typehints.KV[str, bytes]
# The kinds of parcel, besides the names of shuffles.
_ITEM, _SUMMARY, _COUNTERS = "_item", "_summary", "_counters"


@dataclasses.dataclass(frozen=True)
class _Errors:
    """Names the operation in an error, and leaves it for the launcher if there is one."""

    name: str
    scratch: Scratch | None = None

    @contextlib.contextmanager
    def reported(self) -> Iterator[None]:
        publishing = self.scratch.publishing_errors() if self.scratch else contextlib.nullcontext()
        with publishing, prefixed(self.name):
            yield


class PlainDriver:
    """Runs stages on a Beam pipeline that is still empty, and waits for it."""

    def __init__(self, pipeline: beam.Pipeline) -> None:
        self._pipeline = pipeline

    def run(
        self, name: str, elements: Sequence[Any], stages: Sequence[Stage], scratch: Scratch
    ) -> Finished:
        files = self._pipeline | "Files" >> beam.Create(elements)
        shards, counters = _apply(files, stages, _Errors(name, scratch))
        _ = counters | "Tell the launcher" >> beam.Map(_finish, AsList(shards), scratch)
        return launching.run_for_result(self._pipeline, scratch)


def apply_operation(
    operation: Operation, blocks: beam.PCollection
) -> tuple[beam.PCollection, beam.PCollection]:
    """Applies an operation to blocks, and returns its output blocks and its report."""
    refuse_dask(blocks.pipeline)
    results, counters = _apply(blocks, operation.stages(), _Errors(operation.name))
    return results, counters | "Report" >> beam.Map(_report, operation)


def refuse_dask(pipeline: beam.Pipeline) -> None:
    runner = pipeline.options.view_as(StandardOptions).runner or type(pipeline.runner).__name__
    if "dask" in runner.lower():
        raise OptionError(
            "DaskRunner runs only the last branch of a pipeline, which would skip these "
            "transforms' checks. Use another runner, or the TFX components, which do run on Dask."
        )


def _apply(stream: beam.PCollection, stages: Sequence[Stage], errors: _Errors) -> tuple[Any, Any]:
    """Returns the PCollections of the last stage's results, and of the total of all counters."""
    plan: list[AsSingleton] = []  # The side input, from the first barrier on.
    for number, fused in enumerate(fuse(stages), start=1):
        label, stage = f"{number} {name_of(*fused.functions)}", fused.before
        work = beam.ParDo(_Work(fused, errors), *plan)
        if isinstance(stage, Shuffle):
            pairs = _typed(stream | label >> work, _PAIRS)
            stream = pairs | f"{number} shuffle to {stage.name}" >> beam.GroupByKey()
            continue
        outputs = stream | label >> work.with_outputs(_COLLECTED, main=_ONWARD)
        collected, stream = outputs[_COLLECTED], outputs[_ONWARD]
        if stage:
            gather = f"{number} gather" >> beam.CombineGlobally(_Gather(stage, errors))
            decide = beam.FlatMap(_plan, stage, errors).with_outputs(_ONWARD, main="plan")
            gathered = _typed(collected, _PARCELS) | gather
            planned = gathered | f"{number} {name_of(stage.plan)}" >> decide
            plan = [AsSingleton(planned["plan"])]
            both = _typed(planned[_ONWARD], _PARCELS), _typed(stream, _PARCELS)
            stream = both | f"{number} join" >> beam.Flatten()
    return stream, collected | "Add up" >> beam.CombineGlobally(_sum)


def _typed(collection: beam.PCollection, element_type: Any) -> beam.PCollection:
    """Chooses the coder. Not every Beam version has type hints for a step's several outputs."""
    collection.element_type = element_type
    return collection


def _parcel(kind: str, value: Any) -> _Parcel:
    return f"{kind}/", [pack(value)]


def _kind(parcel: _Parcel) -> str:
    return parcel[0].partition("/")[0]


class _Work(beam.DoFn):
    """Runs one fused stage. It packs what the runner is to hold, and unpacks a plan only once."""

    def __init__(self, fused: FusedStage, errors: _Errors) -> None:
        self._fused, self._errors = fused, errors

    def setup(self) -> None:
        self._plan = None

    def process(self, element: Any, packed_plan: Any = None) -> Iterator[Any]:
        after = self._fused.after
        if self._plan is None and packed_plan:
            self._plan = unpack(packed_plan)
        if after is None:
            yield from self._work(element)
            return
        address, values = element
        kind, _, key = address.partition("/")
        if isinstance(after, Shuffle) and kind == after.name:
            yield from self._work(Group(key, list(map(unpack, values)), self._plan))
        elif kind == _ITEM:
            (item,) = values
            yield from self._work((unpack(item), self._plan))
        elif kind == _COUNTERS:
            yield self._routed(_parcel(_COUNTERS, Counters.total(map(unpack, values))))
        else:
            yield from (self._routed((address, [value])) for value in values)

    def _work(self, element: Any) -> Iterator[Any]:
        _, functions, before = self._fused
        counters = Counters()
        with self._errors.reported():
            for result in through(functions, element, counters):
                if isinstance(result, Sent):
                    yield self._routed((f"{result.shuffle}/{result.key}", [pack(result.value)]))
                elif isinstance(before, Barrier):
                    yield _parcel(_ITEM, result[0])
                    yield TaggedOutput(_COLLECTED, _parcel(_SUMMARY, result[1]))
                else:
                    yield result
        launching.count(counters)
        if counters != Counters():
            yield self._routed(_parcel(_COUNTERS, counters))

    def _routed(self, parcel: _Parcel) -> Any:
        """Puts a parcel of counters or of a sent value into the form that the next step takes."""
        before, kind = self._fused.before, _kind(parcel)
        address, (value,) = parcel
        if before is None:
            return TaggedOutput(_COLLECTED, unpack(value))
        if isinstance(before, Shuffle):
            return address, value
        return TaggedOutput(_COLLECTED, parcel) if kind == _COUNTERS else parcel


def _sum(counters: Any) -> Any:
    return Counters.total(counters)


class _Gather(beam.CombineFn):
    """Adds up the counters, and collects the summaries."""

    def __init__(self, barrier: Barrier, errors: _Errors) -> None:
        self._barrier, self._errors = barrier, errors

    def create_accumulator(self) -> Any:
        return Counters(), []

    def add_input(self, gathered: Any, parcel: Any) -> Any:
        counters, held = gathered
        (value,) = map(unpack, parcel[1])
        if _kind(parcel) == _SUMMARY:
            return counters, self._gather([value], held)
        counters.absorb(value)
        return gathered

    def merge_accumulators(self, parts: Any) -> Any:
        total = Counters()
        held: list[Any] = []
        for counters, summaries in parts:
            total.absorb(counters)
            held = self._gather(summaries, held)
        return total, held

    def extract_output(self, gathered: Any) -> Any:
        return gathered

    def _gather(self, summaries: Iterable[Any], held: list[Any]) -> list[Any]:
        with self._errors.reported():
            return self._barrier.gather(summaries, held)


def _plan(gathered: Any, barrier: Barrier, errors: _Errors) -> Iterator[Any]:
    counters, summaries = gathered
    # Planning may add to the counters, so they are copied: Beam's inputs must not change.
    counters = Counters.total([counters])
    with errors.reported():
        yield pack(barrier.plan(counters, summaries)) if summaries else b""
    yield TaggedOutput(_ONWARD, _parcel(_COUNTERS, counters))


def _finish(counters: Any, shards: Any, scratch: Scratch) -> None:
    scratch.publish(launching.RESULT, Finished(list(shards), counters))


def _report(counters: Any, operation: Operation) -> Any:
    splits = list(counters.counts_under("rows_in")) or ["train"]
    with prefixed(operation.name):
        report = operation.report(counters, splits)
        summary = operation.summarize(counters)
    attachments = dict(summary.attachments)
    if stored := summary.vocabularies:  # There is no recipe to hold them.
        attachments["vocabularies"] = {
            name: Vocabulary.from_stored(one).as_list() for name, one in stored.items()
        }
    return {**report, "attachments": attachments}
