"""Adds stages to a user's Beam pipeline. Plans are side inputs, so no scratch folder is needed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from tfx_sequences._src.engine.operation import Operation
from tfx_sequences._src.engine.scratch import pack, unpack
from tfx_sequences._src.engine.stages import Barrier, Each, Shuffle, through
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import OptionError, prefixed


def apply_operation(
    operation: Operation, blocks: beam.PCollection
) -> tuple[beam.PCollection, beam.PCollection]:
    """The operation's blocks, and its one report."""
    refuse_dask(blocks.pipeline)
    name, stream, tallies = operation.name, blocks, []
    functions: list[Callable[..., Any]] = []
    for number, stage in enumerate([*operation.stages(), None]):
        if isinstance(stage, Each):
            functions.append(stage.function)
            continue
        step = beam.FlatMap(_run, name, functions).with_outputs("tally", main="results")
        outputs = stream | f"Step{number}" >> step
        stream, functions = outputs.results, []
        tallies.append(outputs.tally)
        if isinstance(stage, Barrier):
            tally = _total(tallies, f"Tally{number}")
            summaries = stream | f"Summaries{number}" >> beam.Values()
            plan = beam.FlatMap(_plan, name, stage, beam.pvalue.AsList(summaries))
            planned = tally | f"Plan{number}" >> plan.with_outputs("tally", main="plan")
            tallies = [planned.tally]
            stream = stream | f"Resume{number}" >> beam.Map(
                _with_plan, beam.pvalue.AsSingleton(planned.plan)
            )
        elif isinstance(stage, Shuffle):
            stream = (
                stream
                | f"Pack{number}" >> beam.Map(_packed).with_output_types(tuple[str, bytes])
                | f"Shuffle{number}" >> beam.GroupByKey()
                | f"Unpack{number}" >> beam.Map(_unpacked)
            )
    return stream, _total(tallies, "Tally") | "Report" >> beam.Map(_report, operation)


def refuse_dask(pipeline: beam.Pipeline) -> None:
    runner = pipeline.options.view_as(StandardOptions).runner or type(pipeline.runner).__name__
    if "dask" in runner.lower():
        raise OptionError(
            "DaskRunner runs only the last branch of a pipeline, which would skip these "
            "transforms' checks. Use another runner, or the TFX components, which do run on Dask."
        )


def _run(element: Any, name: str, functions: Sequence[Callable[..., Any]]) -> Iterator[Any]:
    tally = Tally()
    with prefixed(name):
        yield from through(functions, element, tally)
    yield beam.pvalue.TaggedOutput("tally", tally)


def _total(tallies: Sequence[beam.PCollection], label: str) -> beam.PCollection:
    return tuple(tallies) | f"{label}/Join" >> beam.Flatten() | label >> beam.CombineGlobally(_sum)


def _sum(tallies: Any) -> Any:
    return Tally.total(tallies)


def _plan(tally: Any, name: str, barrier: Barrier, summaries: Any) -> Iterator[Any]:
    tally = Tally.total([tally])  # Planning may add to it, and Beam's inputs must not change.
    with prefixed(name):
        yield barrier.plan(tally, list(summaries)) if len(summaries) else None
    yield beam.pvalue.TaggedOutput("tally", tally)


def _with_plan(pair: Any, plan: Any) -> Any:
    return pair[0], plan


def _packed(pair: Any) -> Any:
    return str(pair[0]), pack(pair[1])


def _unpacked(group: Any) -> Any:
    return group[0], [unpack(value) for value in group[1]]


def _report(tally: Any, operation: Operation) -> Any:
    splits = list(tally.counts_under("rows_in")) or ["train"]
    with prefixed(operation.name):
        return {**operation.report(tally, splits), "attachments": operation.attachments(tally)}
