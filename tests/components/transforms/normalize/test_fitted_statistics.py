"""Statistics that were fitted earlier, applied by the component and by every other API."""

import json
from pathlib import Path

import apache_beam
import keras
import numpy as np
import pytest
import tensorflow as tf
from apache_beam.testing.util import assert_that, equal_to
from sklearn.preprocessing import StandardScaler
from tfx import types
from tfx import v1 as tfx
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.lab import LOCAL, Result, _in_process, series
from tfx_sequences import beam, data, layers, ops
from tfx_sequences._src.recipe.stored import read_recipe

RELEASED = ROOT / "tests/stored/files/artifacts/BatchNormalizer/report"
BY_KEY = {"scope": "batch", "batch_key": "k", "scale": "range"}
FIRST = [{"k": "a", "v": [0, 0]}, {"k": "a", "v": [2, 2]}, {"k": "b", "v": [4, 4]}]
LATER = [{"k": "b", "v": [100]}, {"k": "new", "v": [100]}, {"k": "a", "v": [100]}]
EXPECTED = [[96.0], [24.5], [49.5]]


def normalize_by(lab, reports, rows, **options):
    """Runs BatchNormalizer with these report folders in its `statistics` channel."""
    component = tfxs.BatchNormalizer(
        examples=types.Channel(type=standard_artifacts.Examples),
        statistics=types.Channel(type=tfxs.Report),
        **{"features": ["v"], **options},
    )
    inputs = {"input_examples": [lab.artifact(rows)], "statistics": []}
    for folder in reports:
        inputs["statistics"].append(report := tfxs.Report())
        report.uri = str(folder)
    result = Result(standard_artifacts.Examples(), tfxs.Report())
    result.examples.uri, result.report_artifact.uri = lab.folder("examples"), lab.folder("report")
    outputs = {"examples": [result.examples], "report": [result.report_artifact]}
    executor = _in_process(component.executor_spec.executor_class)
    executor.Do(inputs, outputs, component.exec_properties)
    return result


def stored(result):
    return json.loads(Path(result.report_artifact.uri, "statistics.json").read_text())


def test_a_later_span_gets_the_earlier_statistics_and_agrees_with_it(lab):
    first = lab.normalize(FIRST, **BY_KEY)
    later = normalize_by(lab, [first.report_artifact.uri], {"eval": LATER}, **BY_KEY)
    assert later.values("v", "eval") == sorted(EXPECTED)
    assert later.report["figures"]["unseen_keys"] == {"eval": 1}
    assert stored(later) == stored(first)
    assert read_recipe(later.examples.uri).steps[-1].learnt == {"statistics": stored(first)}
    both = lab.normalize([first.examples, later.examples], features="v_center")
    assert both.report["rows_out"] == {"train": 3, "eval": 3}


def test_a_report_of_an_earlier_release_can_be_applied(lab):
    options = {"features": "flow", "scope": "batch", "batch_key": "pump"}
    result = normalize_by(lab, [RELEASED], [{"pump": "010", "flow": [207.0]}], **options)
    assert result.values("flow") == [[pytest.approx((207 - 199.869742) / 7.076453)]]


def test_an_empty_channel_means_fitting_and_says_so(lab, caplog):
    assert stored(normalize_by(lab, [], FIRST, **BY_KEY)) == stored(lab.normalize(FIRST, **BY_KEY))
    assert caplog.text.count("the statistics channel is empty") == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scale": "std"}, "fitted with scale='range', not 'std'"),
        ({"center": None}, "fitted with center='mean', not None"),
        ({"min_scale": 1}, "fitted with min_scale=0.0, not 1.0"),
        ({"batch_key": ()}, r"fitted with batch_key=\['k'\], not \[\]"),
        ({"features": ["v", "w"]}, "taken from 'v', not from 'w'"),
        ({"reference": "w"}, "taken from 'v', not from 'w'"),
        ({"scope": "window", "batch_key": ()}, 'only with scope="batch"'),
    ],
)
def test_statistics_that_do_not_fit_are_an_error_that_says_how(lab, change, message):
    report = lab.normalize(FIRST, **BY_KEY).report_artifact.uri
    with pytest.raises(ValueError, match=f"^BatchNormalizer: .*{message}"):
        normalize_by(lab, [report], LATER, **{**BY_KEY, **change})


def test_other_reports_are_refused(lab):
    first, other, cut = (lab.normalize(rows, **BY_KEY) for rows in (FIRST, LATER, FIRST))
    Path(cut.report_artifact.uri, "statistics.json").write_text('{"format_ver')
    for results, message in [
        ([lab.window(series([1]), length=1)], "is from SequenceWindower"),
        ([lab.normalize(FIRST)], "nothing was fitted"),
        ([first, other], "differ. Pass one"),
        ([cut], "is damaged"),
    ]:
        with pytest.raises(tfxs.DataError, match=message):
            normalize_by(lab, [r.report_artifact.uri for r in results], LATER, **BY_KEY)


@pytest.mark.extended
def test_a_resolver_keeps_the_first_days_statistics_and_an_importer_gives_them(tmp_path, caplog):
    def day(values, source):
        (tmp_path / "day.jsonl").write_text(json.dumps({"v": values}))
        rows = tfxs.TableExampleGen(input_base=tmp_path / "day.jsonl")
        (channel,) = source.outputs.values()
        scaled = tfxs.BatchNormalizer(
            examples=rows.outputs["examples"],
            statistics=channel,
            features="v",
            scope="batch",
            fit_split="rows",
        )
        store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{tmp_path}/db")
        nodes = [rows, source, scaled]
        pipeline = tfx.dsl.Pipeline("days", str(tmp_path), store, nodes, beam_pipeline_args=LOCAL)
        tfx.orchestration.LocalDagRunner().run(pipeline)
        newest = max(tmp_path.glob("BatchNormalizer/examples/*"), key=lambda path: int(path.name))
        return next(data.read_examples(newest, "rows").as_numpy_iterator())["v"].tolist()

    def resolver():
        reports = types.Channel(
            type=tfxs.Report, producer_component_id="BatchNormalizer", output_key="report"
        )
        strategy = tfx.dsl.experimental.LatestArtifactStrategy
        return tfx.dsl.Resolver(strategy_class=strategy, report=reports).with_id("Earlier")

    assert day([1, 3], resolver()) == [-1, 1]
    (first,) = tmp_path.glob("BatchNormalizer/report/*")
    assert day([10, 30], resolver()) == [8, 28]
    assert day([100, 300], tfx.dsl.Importer(str(first), tfxs.Report).with_id("Kept")) == [98, 298]
    assert caplog.text.count("the statistics channel is empty") == 1


def test_the_loaded_file_works_with_ops_tf_data_and_an_exported_graph(lab, tmp_path):
    statistics = stored(lab.normalize(FIRST, **BY_KEY))
    batch = {name: [row[name] for row in LATER] for name in "kv"}
    found = ops.normalize_features(batch, "v", statistics=statistics)
    assert found["v"].numpy().tolist() == EXPECTED

    batches = data.normalize(data.from_records(LATER).batch(2), features="v", statistics=statistics)
    assert [v for b in batches for v in b["v"].numpy().tolist()] == EXPECTED

    root = tf.Module()
    root.serve = tf.function(
        lambda k, v: ops.normalize_features({"k": k, "v": v}, "v", statistics=statistics)["v"],
        input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 1], tf.int32)],
    )
    tf.saved_model.save(root, str(tmp_path / "model"))
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    assert loaded.serve(batch["k"], batch["v"]).numpy().tolist() == EXPECTED

    with pytest.raises(tfxs.DataError, match="taken from 'v', not from 'w'"):
        ops.normalize_features({**batch, "w": batch["v"]}, "w", statistics=statistics)
    with pytest.raises(tfxs.DataError, match=r"should be a BatchNormalizer's statistics\.json"):
        ops.normalize_features(batch, "v", statistics={**statistics, "keys": ["a"]})


def test_each_of_many_keys_finds_its_own_statistics():
    keys = [str(key) for key in range(1, 2000)]
    features = {"v": {"center": list(range(2000)), "scale": [1] * 2000}}
    statistics = {"format_version": 1, "batch_key": ["k"], "keys": keys, "features": features}
    batch = {"k": np.arange(4000), "v": np.zeros([4000, 1], int)}
    found = ops.normalize_features(batch, "v", statistics=statistics)["v_center"]
    assert found.numpy()[:, 0].tolist() == [*range(2000), *[0] * 2000]


def test_the_loaded_file_works_with_beam(lab):
    first, later = lab.normalize(FIRST, **BY_KEY), lab.artifact({"eval": LATER})
    normalize = beam.Normalize(features="v", statistics=stored(first), **BY_KEY)
    with apache_beam.Pipeline(argv=LOCAL) as pipeline:
        blocks = pipeline | beam.ReadExamples(later.uri) | normalize
        values = blocks | apache_beam.FlatMap(lambda block: [row["v"] for row in block.to_dicts()])
        assert_that(values, equal_to(EXPECTED))


def test_the_layer_keeps_fitted_statistics_through_saving(lab, tmp_path):
    windows = np.random.default_rng(0).normal([5, -300], [1, 20], (9, 4, 2)).astype(np.float32)
    rows = [{"v": window[:, 0].tolist(), "w": window[:, 1].tolist()} for window in windows]
    statistics = stored(lab.normalize(rows, features=["w", "v"], scope="batch"))
    expected = StandardScaler().fit(windows.reshape(-1, 2)).transform(windows[0])[None]

    inputs = keras.Input([4, 2])
    layer = layers.Normalize(scope="batch", statistics=statistics, features=["v", "w"])
    keras.Model(inputs, layer(inputs)[0]).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    model.export(str(tmp_path / "exported"))
    for predict in (model, tf.saved_model.load(str(tmp_path / "exported")).serve):
        np.testing.assert_allclose(predict(windows[:1]), expected, atol=1e-4)

    pair = [[statistics["features"][n][part][0] for n in "vw"] for part in ("center", "scale")]
    (found,) = data.normalize(tf.data.Dataset.from_tensors(windows[:1]), statistics=pair)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(tfxs.OptionError, match="Say which belongs to which channel"):
        layers.Normalize(statistics=statistics)
    with pytest.raises(tfxs.DataError, match="statistics for 2 channels"):
        layer(windows[:, :, 0])
    with pytest.raises(tfxs.OptionError, match="differ by 'k'"):
        layers.Normalize(statistics=stored(lab.normalize(FIRST, **BY_KEY)))


def test_without_them_the_layer_refuses_to_predict_from_the_rest_of_the_batch():
    def trained(**options):
        inputs = keras.Input([2])
        values = layers.Normalize(**options)(inputs)[0]
        model = keras.Model(inputs, keras.layers.Dense(1)(values))
        model.compile("sgd", "mse")
        model.train_on_batch(windows, windows[:, :1])
        return model

    windows = np.float32([[1, 2], [3, 7]])
    with pytest.raises(tfxs.OptionError, match="would depend on the other examples"):
        trained(scope="batch")(windows)
    for advice in ({"scope": "window"}, {"scope": "batch", "statistics": (3, 2)}):
        model = trained(**advice)
        np.testing.assert_allclose(model(windows[:1]), model(windows)[:1], rtol=1e-6)
