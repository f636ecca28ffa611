"""For random rows and options, packed and plain windows give the same of everything."""

import contextlib
import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_sequences as tfxs
from tests.support import events, packed, strategies
from tests.support.lab import LOCAL, Lab, bag
from tests.support.strategies import coarse_sizes, fewer, one_of, seeds
from tfx_sequences._src.engine import memory
from tfx_sequences._src.packed import records
from tfx_sequences._src.recipe import dataset, window_files
from tfx_sequences._src.recipe.stored import read_recipe

stretches = one_of([1, 5, 1024])
half = settings(max_examples=settings.default.max_examples // 2)


@st.composite
def cases(draw):
    """Rows and options, with a number `x` that is an input, and perhaps features of every form."""
    random = np.random.default_rng(draw(seeds))
    if draw(st.booleans()):
        rows, options = draw(events.logs()), draw(events.event_options())
        options["categorical"] = draw(one_of([[], ["item"]]))
        if options["horizon"] in (0, 1, 3, 6):
            options["calendar"] = draw(one_of([[], ["hour"]]))
    else:
        rows, options = draw(strategies.readings()), draw(strategies.window_options())
        if options.get("label") == "x" and not options["horizon"]:
            options["label"] = "n"
        options["features"] = ["x"] if options.get("label") == "n" else ["x", "n"]
    if draw(st.booleans()):
        for row in rows:
            row["pair"] = [int(random.choice([0, 0, 0, 7, 2**25 + 1]))] * 2
            row["tags"] = ["", "é", "b"][: random.integers(4)]
            row["size"] = float(random.choice([1, 1, np.nan, np.inf, -np.inf, 3]))
        rows[0]["tags"], rows[-1]["tags"] = ["a"], ["a", "b"]
        options.update(features=[*options["features"], "pair"], static_features=["tags", "size"])
    return rows, options


formulas = one_of(
    [
        {},
        {"center": "last", "scale": None},
        {"center": "median", "scale": "iqr", "fill_missing": 0},
        {"scope": "batch"},
        {"scope": "batch", "batch_key": "window_end", "center": "min", "scale": None},
    ]
)
balances = st.fixed_dictionaries(
    {
        "ratio": one_of([1.0, 0.5]),
        "undersample": st.booleans(),
        "weight_feature": one_of([None, "weight"]),
        "seed": st.integers(0, 3),
    }
)


@contextlib.contextmanager
def small_lab(sizes, stretch, beam=None):
    """Gives a lab in which blocks and records are as small as asked."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(memory, "SIZES", sizes),
        mock.patch.multiple(records, _FEWEST_ROWS=stretch, _SPANS_IN_A_RECORD=0),
    ):
        yield Lab(folder, beam)


def stored(result):
    """Returns all that a component has stored beside its examples, but for the option `packed`."""
    documents = {
        path.name: json.loads(path.read_text())
        for path in Path(result.report_artifact.uri).glob("*.json")
    }
    for step in (documents["report.json"], *documents["recipe.json"]["steps"]):
        step["options"].pop("packed", None)
    return dict(leaves(documents))


def leaves(value, path=""):
    """Flattens JSON, so that a failure shows just what differs."""
    if value and isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(part, f"{path}/{key}")
    else:
        yield path, repr(value)


def assert_same(found, plain):
    differing = {path for path, _ in stored(found).items() ^ stored(plain).items()}
    if not any("tags" in row for split in plain.splits for row in plain.rows(split)):
        # Plain records cannot tell the type of a feature that none of them has. A layout can.
        differing = {path for path in differing if "/tags/" not in path}
    assert sorted(differing) == []
    assert packed.is_packed(found) == any(plain.report["rows_out"].values())
    for split in plain.splits:
        assert bag(packed.windows(found, split)) == bag(plain.rows(split))


def both(step, given, **options):
    """Runs a step on packed and on plain windows. It must refuse both, or give the same."""
    try:
        plain = step(given[1], **options)
    except tfxs.DataError:
        with pytest.raises(tfxs.DataError):
            step(given[0], **options)
        return given
    found = step(given[0], **options)
    assert_same(found, plain)
    return found, plain


def windowed(lab, rows, options):
    given = lab.artifact(rows, shards=2)
    return [lab.window(given, **options, packed=is_packed) for is_packed in (True, False)]


@settings(max_examples=settings.default.max_examples * 2)
@given(cases(), coarse_sizes, stretches)
def test_windows_reports_and_statistics_are_the_same(case, sizes, stretch):
    with small_lab(sizes, stretch) as lab:
        found, plain = windowed(lab, *case)
        assert_same(found, plain)
        for split in plain.splits:
            assert bag(packed.by_the_manual(found, split)) == bag(plain.rows(split))


@half
@given(events.logs(), events.event_options(), strategies.sizes, stretches)
def test_packed_windows_equal_those_of_pandas(rows, options, sizes, stretch):
    with small_lab(sizes, stretch) as lab:
        result = lab.window(rows, **options, packed=True)
        found = {split: bag(packed.windows(result, split)) for split in result.splits}
    assert {k: v for k, v in found.items() if v} == events.expected_windows(rows, options)


def after_steps(lab, case, formula, balance, resamples_first):
    results = windowed(lab, *case)
    label = "label" if "label" in read_recipe(results[1].examples.uri).features else "window_end"
    steps = [
        (lab.normalize, {"features": ["x"], **formula}),
        (lab.oversample, {"label": label, **balance}),
    ]
    for step, options in steps[::-1] + steps[1:] if resamples_first else steps:
        results = both(step, results, **options, allow_empty=True)
    return results


@given(cases(), formulas, balances, st.booleans(), coarse_sizes, stretches)
def test_they_are_the_same_after_batch_normalizer_and_oversampler(
    case, formula, balance, resamples_first, sizes, stretch
):
    with small_lab(sizes, stretch) as lab:
        found, plain = after_steps(lab, case, formula, balance, resamples_first)
        if plain.rows():
            assert bag(packed.unpacked(found, seed=balance["seed"] or None)) == bag(plain.rows())


@pytest.mark.extended
@fewer
@given(cases(), formulas, balances, coarse_sizes, stretches)
def test_they_are_the_same_on_beam(case, formula, balance, sizes, stretch):
    with small_lab(sizes, stretch, LOCAL) as lab:
        assert_same(*after_steps(lab, case, formula, balance, resamples_first=False))


def drawn(result, **order):
    """Returns each window of `Recipe.dataset` as a list of its inputs, labels and weight."""
    recipe = tfxs.Recipe.load(result.examples.uri).expecting_nan()
    roles = dict.fromkeys({"tags", "pair", "item"} & {*recipe.features} - {*recipe.categorical})
    recipe = recipe.with_roles(dict.fromkeys(roles, "ignored"))
    found = []
    for inputs, *others in recipe.dataset(f"{result.examples.uri}/Split-train/*", 7, **order):
        parts = [part.numpy().tolist() for part in (*inputs.values(), *others)]
        found += zip(*parts, strict=True)
    return found


@half
@given(cases(), formulas, balances, one_of([1, 2000, 10**9]), stretches)
def test_a_trainer_gets_the_same_inputs_labels_and_weights(case, formula, balance, pool, stretch):
    rows, options = case
    if not (options.get("label") or options.get("end_is_event") or options.get("targets")):
        options = {**options, "horizon": 1, "targets": ["x"]}
    with small_lab(memory.Sizes(), stretch) as lab:
        found, plain = after_steps(lab, (rows, options), formula, balance, resamples_first=False)
        if not plain.rows():
            return
        expected = bag(drawn(plain))
        with (
            mock.patch.object(dataset, "MAX_BYTES_IN_MEMORY", pool),
            mock.patch.object(window_files, "POOL_BYTES", pool),
        ):
            assert bag(drawn(found)) == expected


@fewer
@given(events.logs(holes=False), events.event_options(), coarse_sizes, stretches, seeds)
def test_they_are_the_same_with_history(rows, options, sizes, stretch, seed):
    for name in ("split_last", "end_is_event", "missing_targets"):
        options.pop(name, None)
    options.update(
        label="y", shift=1, max_windows=None, short=options["short"].replace("pad", "drop")
    )
    cuts = sorted(np.random.default_rng(seed).choice([row["t"] for row in rows], 2))
    days, spans = np.searchsorted(cuts, [row["t"] for row in rows]), []
    with small_lab(sizes, stretch) as lab:
        for day in np.unique(days).tolist():
            spans.append(lab.artifact([rows[i] for i in np.flatnonzero(days == day)], span=day))
            assert_same(
                *(lab.window(spans[-1], history=spans, **options, packed=p) for p in (True, False))
            )
