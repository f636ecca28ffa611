"""The components' work as PTransforms over blocks."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from tfx_sequences._src.engine.beam.chain import through
from tfx_sequences._src.engine.operation import Barrier, Each, Operation
from tfx_sequences._src.engine.scratch import pack, unpack
from tfx_sequences._src.engine.tally import Tally
from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.operations.filtering import FilterMapping
from tfx_sequences._src.operations.normalizing import Normalizing
from tfx_sequences._src.operations.resampling import Resampling
from tfx_sequences._src.operations.windowing.operation import Windowing
from tfx_sequences._src.options.filter_map import MapOptions
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.records.layout import Layout


class Reported(NamedTuple):
    """What a transform gives after `with_report()`: blocks, and one dict as in `report.json`."""

    blocks: beam.PCollection
    report: beam.PCollection


class _OperationTransform(beam.PTransform):
    """Runs an operation's stages with side inputs, which need no scratch folder."""

    def __init__(self, kind: Any, options: Any, values: dict[str, Any], *more: Any) -> None:
        super().__init__()
        schema = values.pop("schema", None)
        with prefixed(options.SUBJECT):
            layout = None if schema is None else Layout.from_schema(schema)
            self._operation: Operation = kind(options.parse(values), layout, *more)
        self._reports = False

    def with_report(self) -> "_OperationTransform":
        """Makes the transform return `Reported(blocks, report)`."""
        reporting = copy.copy(self)
        reporting._reports = True
        return reporting

    def expand(self, blocks: beam.PCollection) -> Any:
        refuse_dask(blocks.pipeline)
        name, stream, tallies = self._operation.name, blocks, []
        functions: list[Callable[..., Any]] = []
        for number, stage in enumerate([*self._operation.stages(), None]):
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
            elif stage is not None:
                stream = (
                    stream
                    | f"Pack{number}" >> beam.Map(_packed).with_output_types(tuple[str, bytes])
                    | f"Shuffle{number}" >> beam.GroupByKey()
                    | f"Unpack{number}" >> beam.Map(_unpacked)
                )
        report = _total(tallies, "Tally") | "Report" >> beam.Map(_report, self._operation)
        return Reported(stream, report) if self._reports else stream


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
    splits = list(tally.under("rows_in")) or ["train"]
    with prefixed(operation.name):
        return {**operation.report(tally, splits), "attachments": operation.attachments(tally)}


class Window(_OperationTransform):
    """Turns rows into windows. Takes SequenceWindower's options; `schema` is a Schema proto."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Windowing, WindowOptions, options)


class Normalize(_OperationTransform):
    """Normalises windows. Takes BatchNormalizer's options; `schema` is a Schema proto."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Normalizing, NormalizeOptions, options)


class Oversample(_OperationTransform):
    """Repeats or drops examples. Takes Oversampler's options; `schema` is a Schema proto."""

    def __init__(self, **options: Any) -> None:
        super().__init__(Resampling, ResampleOptions, options)


class FilterMap(_OperationTransform):
    """Changes and drops examples, as FilterMapper does, with `fn` given as the function itself."""

    def __init__(self, fn: Callable[..., Any], **options: Any) -> None:
        if not callable(fn):
            raise OptionError(f"FilterMap: fn should be a function, not {fn!r}.")
        super().__init__(FilterMapping, MapOptions, options, fn)
