"""Stages as plain Beam: the runner shuffles and holds the data, and plans are side inputs.

The public transforms always take this way, and the components do on Dataflow, Flink and Spark.
"""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.pvalue import AsSingleton, TaggedOutput

from tfx_sequences._src.engine.beam import metrics
from tfx_sequences._src.engine.beam.launching import leave_result, run_for_result
from tfx_sequences._src.engine.driver import Finished
from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.packing import pack, unpack
from tfx_sequences._src.engine.scratch import Scratch
from tfx_sequences._src.engine.stages import (
    Barrier,
    Group,
    Sent,
    Shuffle,
    Stage,
    Stretch,
    name_of,
    stretches,
    through,
)
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import OptionError, prefixed

_RESULTS, _SUMMARIES, _TALLIES = "results", "summaries", "tallies"


class _Applied(NamedTuple):
    """What the last stage gives, and the one total of all tallies."""

    results: beam.PCollection
    tally: beam.PCollection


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
        shards, tally = _apply(files, stages, _Errors(name, scratch))
        listed = shards | "List shards" >> beam.combiners.ToList()
        _ = listed | "Tell the launcher" >> beam.Map(_finish, AsSingleton(tally), scratch)
        return run_for_result(self._pipeline, scratch)


def apply_operation(
    operation: Operation, blocks: beam.PCollection
) -> tuple[beam.PCollection, beam.PCollection]:
    """The operation's blocks, and its one report."""
    refuse_dask(blocks.pipeline)
    results, tally = _apply(blocks, operation.stages(), _Errors(operation.name))
    return results, tally | "Report" >> beam.Map(_report, operation)


def refuse_dask(pipeline: beam.Pipeline) -> None:
    runner = pipeline.options.view_as(StandardOptions).runner or type(pipeline.runner).__name__
    if "dask" in runner.lower():
        raise OptionError(
            "DaskRunner runs only the last branch of a pipeline, which would skip these "
            "transforms' checks. Use another runner, or the TFX components, which do run on Dask."
        )


def _apply(stream: beam.PCollection, stages: Sequence[Stage], errors: _Errors) -> _Applied:
    sent: dict[str, list[beam.PCollection]] = {s.name: [] for s in stages if isinstance(s, Shuffle)}
    tallies: list[beam.PCollection] = []
    plan: list[AsSingleton] = []  # The side input, from the first barrier on.
    for number, stretch in enumerate(stretches(stages), start=1):
        work = beam.ParDo(_Work(stretch, errors), *plan)
        tags = [_SUMMARIES, _TALLIES, *map(_tag, sent)]
        label = f"{number} {name_of(*stretch.functions)}"
        outputs = stream | label >> work.with_outputs(*tags, main=_RESULTS)
        stream = outputs[_RESULTS]
        tallies.append(outputs[_TALLIES])
        for name, parts in sent.items():
            parts.append(outputs[_tag(name)])
        if isinstance(stage := stretch.before, Shuffle):
            stream = tuple(sent.pop(stage.name)) | f"{number} shuffle to {stage.name}" >> _Shuffle()
        elif stage:
            inputs = {_SUMMARIES: outputs[_SUMMARIES], _TALLIES: tuple(tallies)}
            made, tally = inputs | f"{number} {name_of(stage.plan)}" >> _Plan(stage, errors)
            tallies, plan = [tally], [AsSingleton(made)]
    return _Applied(stream, tuple(tallies) | "Add up" >> _Total())


def _tag(shuffle: str) -> str:
    return "to_" + shuffle.replace(" ", "_")


class _Work(beam.DoFn):
    """One stretch. What the runner is to hold is packed, and a plan is unpacked only once."""

    def __init__(self, stretch: Stretch, errors: _Errors) -> None:
        self._stretch, self._errors = stretch, errors

    def setup(self) -> None:
        self._plan = None

    def process(self, element: Any, packed_plan: Any = None) -> Iterator[Any]:
        after, functions, before = self._stretch
        if self._plan is None and packed_plan:
            self._plan = unpack(packed_plan)
        if isinstance(after, Shuffle):
            element = Group(element[0], list(map(unpack, element[1])), self._plan)
        elif after:
            element = unpack(element), self._plan
        tally = Tally()
        with self._errors.reported():
            for result in through(functions, element, tally):
                if isinstance(result, Sent):
                    yield TaggedOutput(_tag(result.shuffle), (result.key, pack(result.value)))
                elif isinstance(before, Barrier):
                    yield pack(result[0])
                    yield TaggedOutput(_SUMMARIES, pack(result[1]))
                else:
                    yield result
        metrics.count(tally)
        yield TaggedOutput(_TALLIES, tally)


class _Shuffle(beam.PTransform):
    def expand(self, parts: Any) -> beam.PCollection:
        pairs = parts | "Join" >> beam.Flatten()
        typed = pairs | "As pairs" >> beam.Map(tuple).with_output_types(tuple[str, bytes])
        return typed | "Group" >> beam.GroupByKey()


class _Total(beam.PTransform):
    def expand(self, tallies: Any) -> beam.PCollection:
        return tallies | "Join" >> beam.Flatten() | "Sum" >> beam.CombineGlobally(_sum)


def _sum(tallies: Any) -> Any:
    return Tally.total(tallies)


class _Plan(beam.PTransform):
    """From summaries and tallies to the packed plan, and the tally as planning leaves it."""

    def __init__(self, barrier: Barrier, errors: _Errors) -> None:
        super().__init__()
        self._barrier, self._errors = barrier, errors

    def expand(self, inputs: Any) -> tuple[beam.PCollection, beam.PCollection]:
        tally = inputs[_TALLIES] | "Add up" >> _Total()
        gathering = beam.CombineGlobally(_Gather(self._barrier, self._errors))
        planning = beam.FlatMap(_plan, AsSingleton(tally), self._barrier, self._errors)
        outputs = (
            inputs[_SUMMARIES]
            | "Gather" >> gathering
            | "Decide" >> planning.with_outputs(_TALLIES, main=_RESULTS)
        )
        return outputs[_RESULTS], outputs[_TALLIES]


class _Gather(beam.CombineFn):
    def __init__(self, barrier: Barrier, errors: _Errors) -> None:
        self._barrier, self._errors = barrier, errors

    def create_accumulator(self) -> Any:
        return []

    def add_input(self, held: Any, summary: Any) -> Any:
        return self._gather([unpack(summary)], held)

    def merge_accumulators(self, parts: Any) -> Any:
        return self._gather((summary for part in parts for summary in part), [])

    def extract_output(self, held: Any) -> Any:
        return held

    def _gather(self, summaries: Iterable[Any], held: list[Any]) -> list[Any]:
        with self._errors.reported():
            return self._barrier.gather(summaries, held)


def _plan(summaries: Any, tally: Any, barrier: Barrier, errors: _Errors) -> Iterator[Any]:
    tally = Tally.total([tally])  # Planning may add to it, and Beam's inputs must not change.
    with errors.reported():
        yield pack(barrier.plan(tally, summaries)) if summaries else b""
    yield TaggedOutput(_TALLIES, tally)


def _finish(shards: Any, tally: Any, scratch: Scratch) -> None:
    leave_result(scratch, Finished(shards, tally))


def _report(tally: Any, operation: Operation) -> Any:
    splits = list(tally.counts_under("rows_in")) or ["train"]
    with prefixed(operation.name):
        return {**operation.report(tally, splits), "attachments": operation.attachments(tally)}
