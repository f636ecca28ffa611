"""Prints benchmarks' figures as Markdown rows: the headline table, or those that are named."""

import argparse
import functools
import importlib.metadata
import sys
from pathlib import Path

import numpy as np

from benchmarks import (
    agreement,
    blessing,
    bulk,
    growth,
    jobs,
    predicting,
    quality,
    scripts,
    serving,
    streams,
    whole_run,
)
from benchmarks import long_horizon as long
from benchmarks.contestants import Job, Stream
from benchmarks.datasets import CACHE, FLOATS, Rows, other_table
from benchmarks.measure import in_this_process, in_turns

USUAL, FEW, TINY = Rows(2_000_000), Rows(400_000), Rows(8_000)
OPTIONS = {
    "SequenceWindower": jobs.WINDOWS,
    "BatchNormalizer": {"features": FLOATS},
    "Oversampler": {"label": "label"},
    "TableExampleGen": {},
    "Regridder": {"sequence_key": "id", "order_by": "t", "step": 10},
}
COMMAND = [Path(sys.executable).with_name("tfx-sequences")]
LONG = CACHE / "long-horizon"
ONE_THREAD = ["--direct_num_workers=1"]


def source_for(component, rows):
    """BatchNormalizer reads the windows of the rows."""
    if component != "BatchNormalizer" or isinstance(rows, growth.Shape):
        return rows.folder("csv" if component == "TableExampleGen" else "records")
    if not (folder := CACHE / f"windows-{rows.count}").exists():
        job = ours("SequenceWindower", rows)
        job.clear()
        job.run()
        job.output.rename(folder)
    return folder


def ours(component, rows, kind=Job, arguments=(), warm_up_on=TINY, **options):
    function = functools.partial(
        jobs.ours, component=component, **OPTIONS.get(component, {}) | options
    )
    sources = source_for(component, rows), source_for(component, warm_up_on)
    return kind(function, *sources, CACHE / "ours", arguments)


def show(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def times(slow, fast):
    return f"{slow.wall / fast.wall:.2f}x"


def versus(component, peer, rows):
    our_job = ours(component, rows)
    their_job = Job(peer, our_job.source, our_job.small_source, CACHE / "theirs")
    mine, theirs = in_turns(our_job, their_job)
    agreement.CHECKS[component](our_job.output, their_job.output)
    show(component, mine, peer.__name__, theirs, times(theirs, mine))


def stream(name, our_transform, recipe, rows, same_order=True):
    both = [Stream(make, rows, CACHE / f"{make.__name__}.npy") for make in (our_transform, recipe)]
    mine, theirs = in_turns(*both)
    found = [np.load(contestant.output) for contestant in both]
    np.testing.assert_array_equal(*(a if same_order else a[np.lexsort(a.T)] for a in found))
    show(name, mine, recipe.__name__, theirs, times(theirs, mine))


def tf_data():
    stream("data.oversample", streams.our_oversample, streams.pasted_oversample, 200_000)
    stream("data.window", streams.our_window, streams.pasted_window, 400_000)
    stream("data.window, horizon", streams.our_pairs, streams.keras_pairs, 200_000)
    keys = "data.window, 1,000 keys"
    stream(keys, streams.our_interleaved, streams.grouped_by_window, 100_000, same_order=False)


def run():
    command, folder = COMMAND, CACHE / "run"
    config = whole_run.write_config(folder)
    show("run", whole_run.fresh_run(command, config, folder / "output"))
    show("run, cached", whole_run.cached_run(command, config, folder / "output"))
    show("init", whole_run.init(command, folder))


def long_horizon():
    """Packed, plain and the script take two turns."""
    config, plain, output = (
        long.write_config(LONG),
        long.write_config(LONG, packed=False),
        LONG / "out",
    )

    contestants = {
        "packed": lambda: whole_run.fresh_run(COMMAND, config, output),
        "script": lambda: long.script_run(config, LONG / "script"),
        "plain": lambda: whole_run.fresh_run(COMMAND, plain, output),
    }
    turns = [[run() for run in contestants.values()] for _ in range(2)]
    for name, runs in zip(contestants, zip(*turns, strict=True), strict=True):
        show(name, *runs)


def packed_growth():
    cases = {
        "length 96": {"length": 96},
        "length 720": {"length": 720},
        "ten times the series": {"series": 10 * long.SERIES},
        "one series of 10 million rows": {"series": 1, "hours": 10**7},
        "length 336": {},
    }
    for name, sizes in cases.items():
        show(name, whole_run.fresh_run(COMMAND, long.write_config(LONG, **sizes), LONG / "out"))


def packed_dataset():
    """On the long-horizon job's windows: raw, and with BatchNormalizer's step."""
    whole_run.fresh_run(COMMAND, long.write_config(LONG), LONG / "out")
    (raw,) = (LONG / "out/artifacts/SequenceWindower/examples").iterdir()
    normalizing = functools.partial(jobs.ours, component="BatchNormalizer", features=["load"])
    job = Job(normalizing, raw, raw, LONG / "normalized", ())
    job.clear()
    job.run()
    for name, examples in (("raw", raw), ("normalised", job.output)):
        speeds = ([long.windows_a_second(examples, size) for _ in range(3)] for size in (128, 1024))
        show(name, *(f"{np.median(some):,.0f} windows/s" for some in speeds))


def cores():
    for component in OPTIONS:
        one, all_ = in_this_process(
            ours(component, USUAL, arguments=ONE_THREAD), ours(component, USUAL)
        )
        show(component, one, all_, times(one, all_))


def scratch():
    """In one thread: the data in scratch files, and held by the runner as on a cluster."""
    ways = ONE_THREAD, ["--runner=benchmarks.jobs.PlainLocalRunner"]
    files, runner = in_turns(*(ours("SequenceWindower", USUAL, arguments=way) for way in ways))
    show("SequenceWindower", files, runner, times(runner, files))


def scale():
    for component in ("SequenceWindower", "BatchNormalizer", "Oversampler", "TableExampleGen"):
        show(component, "10M", *in_turns(ours(component, Rows(10**7))))


def billion():
    """CPU time a row with the blocks and ranges of larger data, less that of setting Beam up."""
    for component in ("SequenceWindower", "Oversampler"):
        counts = [100, *(rows // growth.SHRUNK for rows in (10**6, 30 * 10**6, 10**9))]
        data = [Rows(count, max(count // 1000, 1), positive=0.1) for count in counts]
        how = {"kind": growth.SmallBlocksJob, "arguments": ONE_THREAD, "warm_up_on": data[1]}
        setup, *found = in_this_process(
            *(ours(component, rows, **how) for rows in data), most_runs=41
        )
        costs = [(f.cpu - setup.cpu) / (n - 100) for f, n in zip(found, counts[1:], strict=True)]
        show(component, *(f"{cost * 1e6:.0f} us, {cost / costs[0]:.2f}x" for cost in costs))


def tenfold():
    """SequenceWindower's windows are long and do not overlap. BatchNormalizer takes every float."""

    def job(component, shape):
        options = {
            "SequenceWindower": {"length": 128, "shift": 128},
            "BatchNormalizer": {"features": shape.float_names},
        }
        return ours(component, shape, warm_up_on=shape, **options.get(component, {}))

    for component in OPTIONS:
        for direction, shapes in growth.TENFOLD.items():
            both = (job(component, shape) for shape in shapes)
            small, large = in_this_process(*both)
            show(component, direction, small, large, times(large, small))


def skew():
    cases = {
        "SequenceWindower": {
            "one sequence": (Rows(USUAL.count, sequences=1), {}),
            "400,000 sequences": (Rows(USUAL.count, sequences=400_000), {"short": "pad"}),
            "shift 1": (USUAL, {"shift": 1}),
        },
        "Oversampler": {"99.99% in one class": (Rows(USUAL.count, positive=1e-4), {})},
    }
    for component, unusual in cases.items():
        named = {"usual": (USUAL, {}), **unusual}
        found = in_this_process(
            *(ours(component, rows, **options) for rows, options in named.values())
        )
        for name, figures in zip(named, found, strict=True):
            show(component, name, figures, times(figures, found[0]))


def regridder():
    """Beside SequenceWindower on the same rows, with about as many examples coming out."""
    for rows in (1, 4, 32):
        mine, windowing = in_this_process(
            ours("Regridder", FEW, step=rows), ours("SequenceWindower", FEW, shift=rows)
        )
        show(rows, mine, windowing, times(windowing, mine))


def joiner():
    """Beside SequenceWindower on the same rows. A table with times has a tenth as many rows."""
    prices = {"on": "id", "features": "price"}
    joins = {
        "by key": {**prices, "other": other_table(USUAL)},
        "as of a time": {**prices, "order_by": "t", "other": other_table(USUAL, every=10)},
    }
    joins["counting events"] = {**joins["as of a time"], "features": None, "count_feature": "n"}
    for rows in (USUAL, Rows(USUAL.count, skewed=True)):
        contestants = [ours("Joiner", rows, **options) for options in joins.values()]
        windowing, *found = in_this_process(ours("SequenceWindower", rows), *contestants)
        for name, mine in zip(joins, found, strict=True):
            show(name, "one key has half" * rows.skewed, mine, windowing, times(mine, windowing))


def predictor():
    """A warm Predictor on one sequence's DataFrame, beside the model's own call on its window."""
    ms = 1000 / predicting.CALLS
    for name, options in predicting.CASES.items():
        mine, model = predicting.measure(CACHE / "predictor", options)
        both = (f"{one.wall * ms:.1f} ms, {one.cpu * ms:.1f} ms CPU" for one in (mine, model))
        show(name, *both, times(mine, model))


def bulk_predictor():
    """Every window of the rows, beside SequenceWindower followed by TFX's BulkInferrer."""
    model, sources = bulk.model(jobs.LENGTH), (bulk.table(FEW), bulk.table(TINY))
    predict = functools.partial(jobs.bulk_predictor, model=model, all_windows=True)
    infer = functools.partial(jobs.bulk_inferrer, model=model, **bulk.windows(jobs.LENGTH))
    both = Job(predict, *sources, CACHE / "ours"), Job(infer, *sources, CACHE / "theirs")
    mine, theirs = in_turns(*both)
    count = bulk.check_agreement(*(job.output for job in both))
    show(f"{count:,} windows", mine, "BulkInferrer", theirs, times(theirs, mine))


def million():
    """The newest window of each sequence, which has ten rows."""
    predict = functools.partial(jobs.bulk_predictor, model=bulk.model(8))
    for count in (200_000, 1_000_000):
        job = Job(predict, bulk.table(Rows(10 * count, count)), bulk.table(TINY), CACHE / "ours")
        (figures,) = in_turns(job)
        show(f"{bulk.predictions_in(job.output):,} sequences", figures)


def serve():
    served, alone = serving.delays(COMMAND, CACHE / "serve")
    show(f"serve {served:.1f} ms", f"Predictor {alone:.1f} ms", f"adds {served - alone:.1f} ms")


def load():
    answers, memory = serving.under_load(COMMAND, CACHE / "serve")
    show(f"answers by version: {answers}", f"MB in each sixth of the time: {memory}")


def pushes():
    show("MB after each push", *serving.over_many_pushes(COMMAND, CACHE / "serve"))


def resampling():
    for name, reports in quality.reports(quality.rain_by_resampling(), seeds=5).items():
        metrics = ("average_precision", "recall", "precision")
        show(name, *(quality.spread(reports, metric) for metric in metrics))


def examples():
    configs = {name: quality.example(name) for name in ("rain", "temperature")}
    for name, reports in quality.reports(configs, seeds=3).items():
        for metric in reports[0]["metrics"]:
            baseline = reports[0]["test_metrics"][metric]["baseline"]
            show(name, metric, quality.spread(reports, metric, "test_metrics"), f"{baseline:.3f}")


def blessings():
    for case in blessing.CASES:
        show(case, *blessing.counts(case))


HEADLINE = {
    "windower": lambda: versus("SequenceWindower", scripts.script_windows, USUAL),
    "normalizer": lambda: versus("BatchNormalizer", scripts.script_normalize, USUAL),
    "oversampler": lambda: versus("Oversampler", scripts.script_oversample, USUAL),
    "tables": lambda: versus("TableExampleGen", scripts.script_tables, USUAL),
    "run": run,
}
BY_NAME = {
    "beam-windows": lambda: versus("SequenceWindower", jobs.beam_windows, FEW),
    "beam-normalize": lambda: versus("BatchNormalizer", jobs.beam_normalize, FEW),
    "sampler": lambda: versus("Oversampler", jobs.addons_sampler, FEW),
    "csv-example-gen": lambda: versus("TableExampleGen", jobs.csv_example_gen, FEW),
    **{
        function.__name__.replace("_", "-"): function
        for function in (
            long_horizon,
            packed_growth,
            packed_dataset,
            tf_data,
            cores,
            scratch,
            scale,
            billion,
            tenfold,
            skew,
            regridder,
            joiner,
            predictor,
            bulk_predictor,
            million,
            serve,
            load,
            pushes,
        )
    },
    "examples": examples,
    "blessings": blessings,
    "resampling": resampling,
}

if __name__ == "__main__":
    benchmarks = {**HEADLINE, **BY_NAME}
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(benchmarks))
    names = parser.parse_args().names or list(HEADLINE)
    if unknown := set(names) - benchmarks.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    CACHE.mkdir(parents=True, exist_ok=True)
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("tfx", "apache-beam"))
    print(f"{', '.join(versions)}. Wall time, CPU time, and peak memory above the idle process.")
    for name in names:
        benchmarks[name]()
