"""Runs the benchmarks that are named, or all, and prints their figures as Markdown rows."""

import argparse
import importlib.metadata
import json
import subprocess
import sys

import numpy as np

from benchmarks import agreement
from benchmarks.contestants import WINDOWS
from benchmarks.datasets import CACHE, FLOATS, Rows

USUAL, TINY = Rows(400_000), Rows(8_000)
OPTIONS = {
    "SequenceWindower": WINDOWS,
    "Oversampler": {"label": "label"},
    "BatchNormalizer": {"features": FLOATS},
    "TableExampleGen": {},
}
TWO_WORKERS = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]
OURS, THEIRS = CACHE / "ours", CACHE / "theirs"


def measure(name, source, output, runs, **more):
    arguments = json.dumps(
        {"name": name, "source": source, "output": output, "runs": runs, **more}, default=str
    )
    result, command = CACHE / "result.json", [sys.executable, "-m", "benchmarks.measure"]
    with open(CACHE / "log.txt", "a") as log:
        subprocess.run([*command, arguments, result], stdout=log, stderr=log, check=True)
    return json.loads(result.read_text())


def source_for(component, rows):
    """BatchNormalizer reads the windows of the rows."""
    if component != "BatchNormalizer":
        return rows.folder("csv" if component == "TableExampleGen" else "records")
    if not (folder := CACHE / f"windows-{rows.count}").exists():
        ours("SequenceWindower", rows)
        OURS.rename(folder)
    return folder


def ours(component, rows, runs=1, beam_args=(), output=OURS, **options):
    source, warm_up = source_for(component, rows), source_for(component, TINY)
    options = {"component": component, **OPTIONS[component], **options}
    return measure(
        "ours", source, output, runs, warm_up=warm_up, beam_args=beam_args, options=options
    )


def show(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def spelt(found):
    return f"{found['wall']:.2f} s, {found['cpu']:.1f} s CPU, {found['gb']:.2f} GB"


def versus(component, peer, check, peer_runs=3):
    mine = ours(component, USUAL, runs=5)
    source, warm_up = source_for(component, USUAL), source_for(component, TINY)
    least = measure("floor", source, OURS, 3)
    theirs = measure(peer, source, THEIRS, peer_runs, warm_up=warm_up)
    check(OURS, THEIRS)
    ratio, above = theirs["wall"] / mine["wall"], mine["wall"] / least["wall"]
    floor = f"{above:.1f}x the floor of {least['wall']:.2f} s"
    show(component, spelt(mine), peer, spelt(theirs), f"{ratio:.1f}x", floor)


def stream(name, rows):
    paths = [CACHE / "ours.npy", CACHE / "theirs.npy"]
    mine, theirs = (
        measure(f"{who}_{name}", rows, path, 3)
        for who, path in zip(("our", "pasted"), paths, strict=True)
    )
    np.testing.assert_array_equal(*map(np.load, paths))
    show(
        f"data.{name}",
        spelt(mine),
        "recipe",
        spelt(theirs),
        f"{theirs['wall'] / mine['wall']:.1f}x",
    )


def growth(component, two_workers=False):
    small, large = ours(component, Rows(10**6), runs=3), ours(component, Rows(10**7))
    show(
        component,
        f"1M: {spelt(small)}",
        f"10M: {spelt(large)}",
        f"{large['wall'] / small['wall']:.1f}x",
    )
    if two_workers:
        two = ours(component, Rows(10**7), beam_args=TWO_WORKERS, output=THEIRS)
        np.testing.assert_equal(agreement.digest(OURS), agreement.digest(THEIRS))
        show(
            component,
            f"10M, two workers: {spelt(two)}",
            f"{large['wall'] / two['wall']:.2f}x as fast",
        )


def shapes():
    five = 5 * 10**6
    for component, cases in {
        "SequenceWindower": {
            "one sequence": (Rows(five, sequences=1), {}),
            "a million sequences": (Rows(five, sequences=10**6), {"short": "pad"}),
        },
        "Oversampler": {"99.99% in one class": (Rows(five, sequences=1, positive=1e-4), {})},
    }.items():
        usual = ours(component, Rows(five))
        show(component, f"5M: {spelt(usual)}")
        for name, (rows, options) in cases.items():
            found = ours(component, rows, **options)
            show(component, f"5M, {name}: {spelt(found)}", f"{found['wall'] / usual['wall']:.2f}x")


def large_outputs():
    show(
        "SequenceWindower", f"1M, shift 1: {spelt(ours('SequenceWindower', Rows(10**6), shift=1))}"
    )
    fifty = {"0": 50 * 392_000, "1": 50 * 8_000}
    show("Oversampler", f"400k, 50 copies: {spelt(ours('Oversampler', USUAL, counts=fifty))}")


def same_windows(a, b):
    agreement.same_examples(a, b, "id", "window_start")


BENCHMARKS = {
    "windower": lambda: versus("SequenceWindower", "beam_windows", same_windows),
    "normalizer": lambda: versus("BatchNormalizer", "beam_normalize", same_windows),
    "oversampler": lambda: versus("Oversampler", "addons_sampler", agreement.same_balance, 1),
    "tables": lambda: versus(
        "TableExampleGen", "csv_example_gen", lambda a, b: agreement.same_examples(a, b, "id", "t")
    ),
    "data.oversample": lambda: stream("oversample", 200_000),
    "data.window": lambda: stream("window", 400_000),
    "windower-scale": lambda: growth("SequenceWindower", two_workers=True),
    "oversampler-scale": lambda: growth("Oversampler"),
    "normalizer-scale": lambda: growth("BatchNormalizer"),
    "tables-scale": lambda: growth("TableExampleGen"),
    "shapes": shapes,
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
