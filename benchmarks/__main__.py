"""Runs the benchmarks that are named, or all, and prints their figures as Markdown rows."""

import argparse
import functools
import importlib.metadata

import numpy as np

from benchmarks import agreement, jobs, predicting, quality, streams
from benchmarks.contestants import Floor, Job, Stream
from benchmarks.datasets import CACHE, FLOATS, Rows
from benchmarks.measure import in_turns
from benchmarks.workers import DaskJob, PoolJob

USUAL, TINY = Rows(400_000), Rows(8_000)
FIVE_MILLION = 5 * 10**6
OPTIONS = {
    "SequenceWindower": jobs.WINDOWS,
    "Regridder": {"sequence_key": "id", "order_by": "t", "step": 10},
    "Oversampler": {"label": "label"},
    "BatchNormalizer": {"features": FLOATS},
    "TableExampleGen": {},
}
OTHER_WORKERS = {
    "two that Beam starts": {
        "arguments": ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    },
    "two of a Dask cluster": {"kind": DaskJob},
}


def source_for(component, rows):
    """BatchNormalizer reads the windows of the rows."""
    if component != "BatchNormalizer":
        return rows.folder("csv" if component == "TableExampleGen" else "records")
    if not (folder := CACHE / f"windows-{rows.count}").exists():
        in_turns(job := ours("SequenceWindower", rows, runs=1))
        job.output.rename(folder)
    return folder


def ours(component, rows, runs=3, kind=Job, arguments=(), output="ours", **options):
    function = functools.partial(jobs.ours, component=component, **OPTIONS[component] | options)
    sources = source_for(component, rows), source_for(component, TINY)
    return kind(function, *sources, CACHE / output, arguments, runs=runs)


def show(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def times(slow, fast):
    return f"{slow.wall / fast.wall:.2f}x"


def versus(component, peer, check, peer_runs=5):
    our_job = ours(component, USUAL, runs=5)
    their_job = Job(peer, our_job.source, our_job.small_source, CACHE / "theirs", runs=peer_runs)
    mine, theirs = in_turns(our_job, their_job)
    check(our_job.output, their_job.output)
    (least,) = in_turns(Floor(our_job, runs=5))
    floor = f"{times(mine, least)} the floor of {least.wall:.2f} s"
    show(component, mine, peer.__name__, theirs, times(theirs, mine), floor)


def stream(name, our_transform, recipe, rows, same_order=True, runs=5):
    both = [
        Stream(make, rows, CACHE / f"{make.__name__}.npy", runs=runs)
        for make in (our_transform, recipe)
    ]
    mine, theirs = in_turns(*both)
    found = [np.load(contestant.output) for contestant in both]
    np.testing.assert_array_equal(*(a if same_order else a[np.lexsort(a.T)] for a in found))
    show(name, mine, recipe.__name__, theirs, times(theirs, mine))


def scale(component, **other_ways):
    """From 1 to 10 million rows, and then from one worker to two."""
    ways = {"one worker": {}, "two standing workers": {"kind": PoolJob}, **other_ways}
    large = [ours(component, Rows(10**7), output=name, **how) for name, how in ways.items()]
    small, one, *twos = in_turns(ours(component, Rows(10**6)), *large)
    first, *others = (agreement.digest(job.output) for job in large)
    np.testing.assert_equal(others, [first] * len(others))
    show(component, f"1M: {small}", f"10M: {one}", times(one, small))
    for name, two in zip(list(ways)[1:], twos, strict=True):
        show(component, f"10M, {name}: {two}", f"{times(one, two)} as fast")


def shapes(component, cases):
    """Each case is a name, and its rows and options."""
    cases = {"usual": (Rows(FIVE_MILLION), {}), **cases}
    found = in_turns(*(ours(component, rows, **options) for rows, options in cases.values()))
    for name, figures in zip(cases, found, strict=True):
        show(component, f"5M, {name}: {figures}", times(figures, found[0]))


def skew():
    sequences = {
        "one sequence": (Rows(FIVE_MILLION, sequences=1), {}),
        "a million sequences": (Rows(FIVE_MILLION, sequences=10**6), {"short": "pad"}),
    }
    shapes("SequenceWindower", sequences)
    shapes("Oversampler", {"99.99% in one class": (Rows(FIVE_MILLION, positive=1e-4), {})})


def regridder():
    """Beside SequenceWindower on the same rows, with about as many examples coming out."""
    for rows in (1, 4, 32):
        mine, windowing = in_turns(
            ours("Regridder", USUAL, step=rows), ours("SequenceWindower", USUAL, shift=rows)
        )
        show(rows, mine, windowing, times(windowing, mine))


def large_outputs():
    fifty = {"0": 50 * 392_000, "1": 50 * 8_000}
    windows, copies = in_turns(
        ours("SequenceWindower", Rows(10**6), runs=1, shift=1),
        ours("Oversampler", USUAL, runs=1, counts=fifty),
    )
    show("SequenceWindower", f"1M, shift 1: {windows}")
    show("Oversampler", f"400k, 50 copies: {copies}")


def predictor():
    """A warm Predictor on one sequence's DataFrame, beside the model's own call on its window."""
    ms = 1000 / predicting.CALLS
    for name, options in predicting.CASES.items():
        mine, model = predicting.measure(CACHE / "predictor", options)
        both = (f"{one.wall * ms:.1f} ms, {one.cpu * ms:.1f} ms CPU" for one in (mine, model))
        show(name, *both, times(mine, model))


def resampling():
    for name, reports in quality.reports(quality.rain_by_resampling(), seeds=5).items():
        metrics = ("average_precision", "recall", "precision")
        show(name, *(quality.spread(reports, metric) for metric in metrics))


def examples():
    configs = {name: quality.example(name) for name in ("rain", "temperature")}
    for name, reports in quality.reports(configs, seeds=3).items():
        for metric in reports[0]["metrics"]:
            show(name, metric, quality.spread(reports, metric))


def same_windows(a, b):
    agreement.same_examples(a, b, "id", "window_start")


def same_rows(a, b):
    agreement.same_examples(a, b, "id", "t")


BENCHMARKS = {
    "windower": lambda: versus("SequenceWindower", jobs.beam_windows, same_windows),
    "regridder": regridder,
    "normalizer": lambda: versus("BatchNormalizer", jobs.beam_normalize, same_windows),
    "oversampler": lambda: versus("Oversampler", jobs.addons_sampler, agreement.same_balance, 1),
    "tables": lambda: versus("TableExampleGen", jobs.csv_example_gen, same_rows, 3),
    "data.oversample": lambda: stream(
        "data.oversample", streams.our_oversample, streams.pasted_oversample, 200_000
    ),
    "data.window": lambda: stream(
        "data.window", streams.our_window, streams.pasted_window, 400_000
    ),
    "data.window-pairs": lambda: stream(
        "data.window, horizon", streams.our_pairs, streams.keras_pairs, 200_000
    ),
    "data.window-interleaved": lambda: stream(
        "data.window, 1,000 keys",
        streams.our_interleaved,
        streams.grouped_by_window,
        100_000,
        False,
        3,
    ),
    "predictor": predictor,
    "examples": examples,
    "resampling": resampling,
    "windower-scale": lambda: scale("SequenceWindower", **OTHER_WORKERS),
    "regridder-scale": lambda: scale("Regridder"),
    "oversampler-scale": lambda: scale("Oversampler"),
    "normalizer-scale": lambda: scale("BatchNormalizer"),
    "tables-scale": lambda: scale("TableExampleGen"),
    "shapes": skew,
    "large-outputs": large_outputs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    CACHE.mkdir(parents=True, exist_ok=True)
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("tfx", "apache-beam"))
    print(f"{', '.join(versions)}. Wall time, CPU time, and peak memory above the idle process.")
    for name in names:
        BENCHMARKS[name]()
