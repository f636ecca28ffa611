"""With the flags of `docs/guides/runners.md`, a Flink cluster gives the local runner's results."""

import collections
import functools
import json
import os
import time
from concurrent import futures

import apache_beam as beam
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions

import tfx_sequences as tfxs
from tests.e2e.flink.cluster import FLAGS, HOSTS
from tests.e2e.flink.on_workers import not_flat, noted, stalls_once
from tests.support import packed, predicting
from tests.support.events import at
from tests.support.lab import LOCAL, Lab, bag, parse, read_records
from tfx_sequences import beam as blocks
from tfx_sequences._src.engine import memory
from tfx_sequences._src.engine.beam.plain import PlainDriver
from tfx_sequences._src.engine.stages import Each

pytestmark = [pytest.mark.flink, pytest.mark.usefixtures("cluster")]

# Three sequences, in which every seventh time is missing.
ROWS = [
    {"id": i % 3, "t": i // 3, "v": float(i * i % 17), "y": int(i % 11 == 0)}
    for i in range(1800)
    if i // 3 % 7 != 5
]
CSV = "id,t,v,y\n" + "".join("{id},{t},{v},{y}\n".format(**row) for row in ROWS)

GRID = {"sequence_key": "id", "order_by": "t", "step": 2, "aggregate": {"v": "mean", "y": "max"}}
WINDOWS = {
    "sequence_key": "id",
    "order_by": "t",
    "length": 4,
    "label": "y",
    "split_at": {"eval": 480},
    "shuffle": True,
}
# In order. Each takes the examples of the one before it.
STEPS = {
    "TableExampleGen": lambda lab, csv, **how: lab.tables(csv, **how),
    "Regridder": lambda lab, rows, **how: lab.run(tfxs.Regridder, rows, **GRID, **how),
    "SequenceWindower": lambda lab, rows, **how: lab.window(rows, **WINDOWS, **how),
    "BatchNormalizer": lambda lab, windows, **how: lab.normalize(windows, scope="batch", **how),
    "FilterMapper": lambda lab, windows, **how: lab.filter_map(windows, not_flat, **how),
    "Oversampler": lambda lab, windows, **how: lab.oversample(windows, label="label", **how),
}


@pytest.fixture
def lab(beam_lab):
    return beam_lab


@pytest.fixture(scope="module", autouse=True)
def several_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memory, "SIZES", memory.Sizes(block=3000, group=6000, shard=6000, pieces=4))
        yield


@pytest.fixture(scope="module")
def locally(tmp_path_factory):
    """For each step its input, and what the local runner makes of it."""
    lab, result, found = Lab(tmp_path_factory.mktemp("local"), LOCAL), CSV, {}
    for name, step in STEPS.items():
        given, result = result, step(lab, result)
        found[name] = given, result
    return found


def assert_same(result, expected):
    assert result.splits == expected.splits
    for split in expected.splits:
        assert sorted(result.records(split)) == sorted(expected.records(split))
    assert result.report == expected.report


def add_stages(monkeypatch, *, first=None, last=None):
    """Lets a component's job call these: before it reads, and after it has written a shard."""
    run = PlainDriver.run

    def longer(driver, name, elements, stages, scratch):
        stages = [*([Each(first)] if first else []), *stages, *([Each(last)] if last else [])]
        return run(driver, name, elements, stages, scratch)

    monkeypatch.setattr(PlainDriver, "run", longer)


@pytest.fixture
def counters(monkeypatch):
    """Gives our Beam metrics of the last job."""
    run, jobs = beam.Pipeline.run, []

    def kept(pipeline, *arguments):
        jobs.append(run(pipeline, *arguments))
        return jobs[-1]

    def read():
        totals = collections.Counter()
        found = jobs[-1].metrics().query(MetricsFilter().with_namespace("tfx_sequences"))
        for counter in found["counters"]:
            totals[counter.key.metric.name] += counter.attempted
        return totals

    monkeypatch.setattr(beam.Pipeline, "run", kept)
    return read


@pytest.mark.parametrize("name", STEPS)
def test_both_task_managers_make_the_local_runners_result(
    name, lab, locally, counters, monkeypatch, tmp_path
):
    given, expected = locally[name]
    readers, writers = tmp_path / "readers", tmp_path / "writers"
    add_stages(
        monkeypatch, first=functools.partial(noted, readers), last=functools.partial(noted, writers)
    )
    assert_same(STEPS[name](lab, given, beam=FLAGS), expected)

    # TableExampleGen has one file, so two readers mean that it was split.
    assert set(readers.read_text().split()) == set(HOSTS)
    assert set(writers.read_text().split()) == set(HOSTS)

    shown = counters()
    for figure in ("rows_in", "rows_out", "dropped"):
        for kind, count in expected.report[figure].items():
            assert shown[f"{figure}_{kind}"] == count


def test_the_public_transforms_give_what_the_components_give(locally, tmp_path):
    _, rows = locally["TableExampleGen"]
    _, expected = locally["Oversampler"]
    with beam.Pipeline(options=PipelineOptions(FLAGS)) as pipeline:
        balanced, report = (
            pipeline
            | blocks.ReadExamples(rows.examples.uri)
            | blocks.Regrid(**GRID)
            | blocks.Window(**WINDOWS)
            | blocks.Normalize(features=["v"], scope="batch")
            | blocks.FilterMap(not_flat)
            | blocks.Oversample(label="label").with_report()
        )
        _ = balanced | blocks.WriteExamples(tmp_path / "out")
        _ = report | beam.Map(json.dumps) | beam.Map((tmp_path / "report").write_text)
    for split in expected.splits:
        files = read_records(tmp_path / "out" / f"Split-{split}")
        assert bag(parse(record) for file in files for record in file) == bag(expected.rows(split))
    report = json.loads((tmp_path / "report").read_text())
    for part in ("rows_in", "rows_out", "dropped", "figures"):
        assert report[part] == expected.report[part]


@pytest.mark.parametrize("options", [{"max_age": 9}, {"max_age": 9, "count_feature": "n"}])
def test_a_join_gives_the_local_runners_rows(lab, options):
    rows = lab.artifact(ROWS, shards=3)
    other = [{"id": i % 4, "t": i * 5, "w": i} for i in range(150)]
    join = functools.partial(lab.join, rows, other, on="id", order_by="t", **options)
    expected = join()
    assert len({str(row.get("w", row.get("n"))) for row in expected.rows()}) > 1
    assert_same(join(beam=FLAGS), expected)


def test_windows_over_events_are_the_local_runners(lab):
    rows = lab.artifact([{**row, "t": at(row["t"])} for row in ROWS], shards=3)
    options = {"sequence_key": "id", "length": 3, "short": "prefixes", "time_deltas": True}
    options.update(label="y", label_reduce="time_to_event", horizon="4d", split_last={"eval": 9})
    options.update(static_features="id", categorical="id")
    assert_same(lab.window(rows, **options, beam=FLAGS), lab.window(rows, **options))


def test_packed_windows_are_the_local_runners_and_stay_so_through_later_steps(lab):
    found = expected = lab.artifact(ROWS, shards=3)
    for step in (
        functools.partial(lab.window, **WINDOWS, max_gap=1, packed=True),
        functools.partial(lab.normalize, scope="batch"),
        functools.partial(lab.oversample, label="label", weight_feature="w"),
    ):
        found, expected = step(found, beam=FLAGS), step(expected)
        assert packed.is_packed(found)
        assert_same(found, expected)
    assert len(packed.windows(found)) == found.report["rows_out"]["train"] > 1000


def test_an_error_in_the_data_arrives_as_it_does_locally(lab):
    given = lab.artifact([*ROWS, {**ROWS[100], "v": -1.0}], shards=4)
    with pytest.raises(tfxs.DataError, match=r"^SequenceWindower: .* two rows at t=") as expected:
        lab.window(given, **WINDOWS)
    with pytest.raises(tfxs.DataError) as raised:
        lab.window(given, **WINDOWS, beam=FLAGS)
    assert str(raised.value) == str(expected.value)


def test_a_task_manager_that_is_killed_changes_nothing(
    lab, locally, cluster, monkeypatch, tmp_path
):
    """It dies with a shard written, and takes its part of the shuffles with it."""
    given, expected = locally["SequenceWindower"]
    stalled, victim = tmp_path / "stalled", HOSTS[0]
    add_stages(monkeypatch, last=functools.partial(stalls_once, stalled, victim))

    with futures.ThreadPoolExecutor() as threads:
        job = threads.submit(lab.window, given, **WINDOWS, beam=FLAGS)
        while not stalled.exists():
            assert not job.done(), job.result()
            time.sleep(0.1)
        cluster.kill_host(victim)
        cluster.start_host(victim)
        result = job.result()

    assert cluster.ask(f"jobs/{cluster.last_job()}/exceptions")["exceptionHistory"]["entries"]
    assert_same(result, expected)
    assert sorted(os.listdir(result.examples.uri)) == sorted(os.listdir(expected.examples.uri))


def test_bulk_predictor_gives_what_predictor_gives(lab):
    """The Regridder sums events, so every part needs the newest time of all."""
    grid = {**predicting.PLACE, "step": "2h", "aggregate": "sum", "max_fill": 9, "min_coverage": 0}
    steps = [(tfxs.Regridder, grid), predicting.windows(max_gap="2h")]
    rows = predicting.table(40, "abcdefgh")
    model = predicting.Trained(Lab(lab.folder("training")), steps, rows)
    rows = rows[rows.index % 40 <= rows.index // 8].astype({"u": object})
    rows.loc[81, "u"] = "ERR"
    raw = Lab(lab.folder("rows")).tables(rows.to_csv(index=False))
    result = lab.predict(raw, model.path, all_windows=True, beam=FLAGS)
    predicting.assert_same_rows(result.frame, model.predict(rows, all_windows=True))
    assert len(os.listdir(result.examples.uri)) > 1
    assert {"ok", "unreadable value"} <= result.report["figures"]["statuses"].keys()
