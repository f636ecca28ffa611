"""SMOTE and jitter, compared with scikit-learn and imbalanced-learn."""

import collections

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.util import assert_that, equal_to
from hypothesis import given
from imblearn import over_sampling
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.neighbors import NearestNeighbors

import tfx_sequences as tfxs
from tests.support.lab import NAN, serialize, series
from tests.support.strategies import fewer, one_of, seeds, sizes, staged
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.transforms.resample import resampling, synthesizing

both_methods = pytest.mark.parametrize("method", ["smote", "jitter"])


def examples(counts, holes=0.0):
    """Two float features in very different units. `i` tells which example another came from."""
    random, rows = np.random.default_rng(0), []
    for i, y in enumerate(np.repeat(list(counts), list(counts.values())).tolist()):
        wide = random.normal(1000, 300 * (y + 1), 4).astype(np.float32)
        wide[1:][random.random(3) < holes] = NAN
        rows.append({"i": i, "y": y, "a": wide.tolist(), "b": [float(np.float32(random.random()))]})
    return rows


def points(rows):
    return np.array([[*row["a"], *row["b"]] for row in rows])


def synthetic(result, rows):
    """Checks that each original is there once, and gives the others."""
    records, originals = result.records(), {row["i"]: points([row]) for row in rows}
    made = [r for r in result.rows() if not np.array_equal(points([r]), originals[r["i"][0]], True)]
    assert len(records) - len(made) == len(rows)
    return made


@pytest.mark.parametrize(("neighbors", "holes"), [(5, 0), (1, 0), (3, 0.2)])
def test_smote_lies_between_an_example_and_a_nearest_neighbour(lab, neighbors, holes):
    rows = examples({0: 300, 1: 40, 2: 25}, holes)
    result = lab.oversample(rows, label="y", method="smote", neighbors=neighbors)
    made, real, ways = synthetic(result, rows), points(rows), []
    for y in (1, 2):
        members = np.flatnonzero([row["y"] == y for row in rows])
        spread = np.repeat([np.nanstd(real[members, :4]), real[members, 4].std()], [4, 1])
        search = NearestNeighbors(n_neighbors=neighbors, metric="precomputed")
        distances = nan_euclidean_distances(real[members] / spread)
        nearest = members[search.fit(distances).kneighbors()[1]]
        used = set()
        for row in (row for row in made if row["y"] == [y]):
            start, point = real[row["i"][0]], points([row])[0]
            stops = real[nearest[row["i"][0] - members[0]]]
            way = (point[4] - start[4]) / (stops[:, 4] - start[4])
            on_line = start + way[:, None] * np.nan_to_num(stops - start)
            fits = np.isclose(on_line, point, rtol=2e-3, equal_nan=True).all(axis=1)
            fits &= (way >= 0) & (way <= 1)
            assert fits.any()
            used.add(fits.argmax())
            ways.append(way[fits.argmax()])
        assert len(used) == neighbors
    assert len(ways) == 260 + 275
    np.testing.assert_allclose(np.quantile(ways, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.07)


@pytest.mark.parametrize(
    ("counts", "ours", "theirs"),
    [
        ({0: 48, 1: 7, 2: 11}, {}, "auto"),
        ({0: 48, 1: 7}, {"ratio": 0.75}, 0.75),
        ({0: 48, 1: 7, 2: 11}, {"counts": {1: 20, 2: 12}}, {1: 20, 2: 12}),
    ],
)
def test_counts_equal_those_of_imbalanced_learn(lab, counts, ours, theirs):
    rows = examples(counts)
    smote = over_sampling.SMOTE(sampling_strategy=theirs)
    _, labels = smote.fit_resample(points(rows), [row["y"] for row in rows])
    for method in ("smote", "jitter"):
        found = lab.oversample(rows, label="y", method=method, **ours).rows()
        assert collections.Counter(row["y"][0] for row in found) == collections.Counter(labels)


def test_jitter_is_in_units_of_each_features_spread_in_the_class(lab):
    rows = examples({0: 3000, 1: 30})
    made = synthetic(lab.oversample(rows, label="y", method="jitter", noise=0.2), rows)
    real = points(rows)
    noise = points(made) - real[[row["i"][0] for row in made]]
    spread = np.repeat([real[3000:, :4].std(), real[3000:, 4].std()], [4, 1])
    np.testing.assert_allclose(noise.std(axis=0) / spread, 0.2, rtol=0.05)
    np.testing.assert_allclose(np.corrcoef(noise.T), np.eye(5), atol=0.07)


@fewer
@given(one_of(["smote", "jitter"]), one_of([8, 10_000]), sizes, seeds)
def test_sharding_changes_nothing(method, group, size, seed):
    rows = examples({0: 90, 1: 40}, holes=0.1) + examples({1: 1}) * 20

    def made(size, seed):
        options = ResampleOptions(label="y", method=method)
        found, report = staged(resampling(options), rows, size, seed)
        return sorted(repr(sorted(row.items())) for row in found["train"]), report

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthesizing, "_GROUP_EXAMPLES", group)
        found, report = made(size, seed)
        assert (found, report) == made(memory.Sizes(), 0)
    assert len(found) == 180
    assert report["figures"]["groups"] == {"train": {"1": -(-60 // group)}}


@both_methods
def test_beam_makes_the_same_and_no_other_split_affects_it(lab, beam_lab, method, tiny_blocks):
    rows, options = examples({0: 20, 1: 6}), {"label": "y", "method": method}
    others = [{**row, "b": [row["b"][0] + 1e-3]} for row in examples({1: 30})]
    alone = sorted(map(repr, points(lab.oversample(rows, **options).rows())))
    result = beam_lab.oversample({"train": rows, "eval": others}, **options)
    assert sorted(map(repr, points(result.rows()))) == alone
    assert len(result.rows("eval")) == 30
    assert sorted(map(repr, points(lab.oversample(rows, seed=1, **options).rows()))) != alone
    with beam.Pipeline(LOCAL_RUNNER) as pipeline:
        blocks = pipeline | beam.Create([tfxs.beam.Block.from_records(map(serialize, rows))])
        made = blocks | tfxs.beam.Oversample(**options)
        assert_that(made | beam.FlatMap(lambda b: map(repr, points(b.to_dicts()))), equal_to(alone))


@both_methods
def test_padding_keys_and_times_stay(lab, method):
    rows = [
        {**row, "t": row["t"] / 2, "id": key, "y": int(key < 3)}
        for key in range(12)
        for row in series([float(key * key + n) for n in range(3 + key % 3)])
    ]
    options = {"length": 4, "horizon": 1, "targets": "v", "label": "y", "short": "pad"}
    windows = lab.window(rows, sequence_key="id", **options)
    scaled = lab.normalize(windows, center=None, scale="max_abs", fill_missing=0)
    result = lab.oversample(scaled, label="label", method=method, weight_feature="w")
    sources = {row["id"][0]: row for row in scaled.rows()}
    changed = 0
    for row in result.rows():
        source = sources[row["id"][0]]
        assert row.pop("w") == [pytest.approx(1 / 3 if row["label"] == [1] else 1)]
        moved = dict.fromkeys(["v", "future_v"] if method == "smote" else ["v"])
        assert {**row, **moved} == {**source, **moved}
        assert [v for v, real in zip(row["v"], row["window_mask"], strict=True) if not real] == [
            0
        ] * row["window_mask"].count(0)
        changed += row["v"] != source["v"]
    assert changed == 6
    assert result.report["figures"]["features_changed"] == ["v"]
    assert result.report["figures"]["synthetic"] == {"train": {"1": 6}}
    drawn = [chart["series"] for chart in result.report["charts"] if chart["type"] == "lines"]
    assert len(drawn) == 3
    assert all(one["synthetic"] != one["source"] for one in drawn)
    assert "A synthetic example of class 1" in result.html


@both_methods
def test_only_the_named_features_change_and_uneven_ones_keep_their_lengths(lab, method):
    rows = [{**row, "a": row["a"][: row["i"] % 5]} for row in examples({0: 30, 1: 10})]
    found = lab.oversample(rows, label="y", method=method, features="a").rows()
    for row in found:
        source = rows[row["i"][0]]
        assert (len(row.get("a", [])), row["b"]) == (len(source["a"]), source["b"])
    assert sum(row.get("a", []) != rows[row["i"][0]]["a"] for row in found) > 8


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (examples({0: 3, 1: 1}), {}, "class '1' has one example.*jitter"),
        (examples({0: 3, 1: 2}), {"features": "i"}, "'i' is int, and only floats"),
        (examples({0: 3, 1: 2}), {"features": "c"}, "no feature 'c'"),
        ([{"y": 1.0, "n": 2}], {}, "no input is one"),
        ([], {"features": "y"}, "should not hold 'y'"),
        ([], {"noise": 0.1}, 'only with method="jitter"'),
        ([], {"undersample": True}, "only with undersample=False"),
        ([], {"label": None, "repeats": "n"}, "method='smote' has an effect only with label"),
    ],
)
def test_what_does_not_fit_is_an_error_that_names_the_cause(lab, rows, options, message):
    with pytest.raises(tfxs.Error, match=f"^Oversampler: .*{message}"):
        lab.oversample(rows, **{"label": "y", "method": "smote", **options})


@pytest.mark.parametrize("options", [{"method": "smote"}, {"method": "jitter", "noise": 1}])
def test_integers_with_an_empty_cell_stay_whole(lab, options):
    lines = [
        f"{t},{'' if t == 5 else t * t % 7 + t % 3 + 1},{t / 8},{int(t % 9 == 0)}"
        for t in range(90)
    ]
    rows = lab.tables("\n".join(["t,rating,x,y", *lines]))
    windows = lab.window(rows, length=3, label="y")
    for source, label in ((rows, "y"), (windows, "label")):
        (split,) = source.splits
        result = lab.oversample(source, label=label, splits=split, **options)
        before, after = (
            {v for values in found.values("rating", split) for v in values if not np.isnan(v)}
            for found in (source, result)
        )
        assert after == before == set(range(1, 8))
        assert any(v * 8 % 1 for values in result.values("x", split) for v in values)


def ramp(lab, **options):
    """`v` rises by 10.5 a row and `n` by 10. `kind` numbers two classes, and is no amount."""
    rows = [
        {
            "t": t,
            "v": t * 10.5,
            "w": t * 0.5,
            "n": t * 10,
            "kind": t % 2 * 4,
            "rare": int(t % 7 == 0),
        }
        for t in range(70)
    ]
    shape = {"length": 2, "horizon": 2, "features": "v", "static_features": "rare"}
    return lab.window(rows, **{**shape, **options})


@pytest.mark.parametrize(
    ("options", "target", "of_next_time", "rounding"),
    [
        ({"targets": "v"}, "future_v", lambda t: [10.5 * t, 10.5 * (t + 1)], 0),
        ({"targets": "n"}, "future_n", lambda t: [10 * t, 10 * (t + 1)], 0.5),
        ({"label": "w", "label_reduce": "max"}, "label", lambda t: [0.5 * (t + 1)], 0),
        ({"label": "n", "label_reduce": "sum"}, "label", lambda t: [20 * t + 10], 0.5),
    ],
)
def test_smote_moves_numeric_targets_with_the_inputs(lab, options, target, of_next_time, rounding):
    found = lab.oversample(ramp(lab, **options), label="rare", method="smote").rows()
    assert sum(row["v"][0] % 10.5 > 0 for row in found) > 40
    for row in found:
        expected = of_next_time(row["v"][-1] / 10.5 + 1)
        assert row[target] == pytest.approx(expected, abs=rounding + 1e-3)


def test_a_future_goes_where_its_history_goes(lab):
    windows = ramp(lab, features=["v", "w"], known_future="v", targets="w")
    for row in lab.oversample(windows, label="rare", method="smote", features="v").rows():
        assert row["known_v"][0] == pytest.approx(row["v"][-1] + 10.5)
        assert row["future_w"][0] == row["w"][-1] + 0.5


def test_smote_makes_no_class_between_two_others(lab):
    windows = ramp(lab, label="kind")
    found = lab.oversample(windows, label="rare", method="smote", neighbors=1).rows()
    for row in (row for row in found if row["rare"] == [1]):
        nearest_time = 7 * round(row["v"][-1] / 10.5 / 7)
        assert row["label"] == [nearest_time % 2 * 4]


def test_inputs_stay_if_the_neighbour_lacks_the_target(lab):
    rows = [{"y": 1, "v": 0.5, "future_v": 1.5}, {"y": 1, "v": 9.5, "future_v": NAN}]
    found = lab.oversample(rows, label="y", method="smote", counts={1: 20}).rows()
    assert {(*r["v"], *r["future_v"]) for r in found if not np.isnan(r["future_v"])} == {(0.5, 1.5)}


def test_rounding_chooses_no_neighbour(lab):
    flat = [20.0, 20.000002]
    rows = [{"y": 1, "x": x + 0.5, "flat": flat[x % 2]} for x in (0, 1, 100, 101)]
    found = lab.oversample(rows, label="y", method="smote", neighbors=1, counts={1: 40})
    assert not [x for (x,) in found.values("x") if 1.5 < x < 100.5]
