"""Our components among stock ones, under TFX's own runners."""

import json
import os
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from IPython.utils import capture
from tfx import v1 as tfx
from tfx.orchestration.experimental.interactive.interactive_context import InteractiveContext
from traitlets.config import Config

import tfx_sequences as tfxs
from tests.support.lab import write_records
from tests.support.machines import newest
from tests.support.stock_pipelines import BEAM, rows, run

Parameter = tfx.dsl.experimental.RuntimeParameter


@pytest.mark.extended
def test_three_spans_from_csv_example_gen_train_a_stock_trainer(tmp_path):
    def example_gen(span):
        (tmp_path / f"span-{span}").mkdir()
        lines = [f"{t},{t * t % 7},{int(t % 5 == 0)}" for t in range(10 * span, 10 * span + 10)]
        (tmp_path / f"span-{span}" / "a.csv").write_text("\n".join(["t,v,y", *lines]))
        spans = tfx.proto.Input(splits=[tfx.proto.Input.Split(name="all", pattern="span-{SPAN}/*")])
        return tfx.components.CsvExampleGen(input_base=str(tmp_path), input_config=spans)

    for span in (1, 2, 3):
        run(tmp_path, [example_gen(span)])
    source = example_gen(4)
    resolver = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.SpanRangeStrategy,
        config={
            "range_config": tfx.proto.RangeConfig(rolling_range=tfx.proto.RollingRange(num_spans=3))
        },
        examples=tfx.dsl.Channel(
            type=source.outputs["examples"].type, producer_component_id=source.id
        ),
    ).with_id("spans")
    resolver.add_upstream_node(source)
    windows = tfxs.SequenceWindower(
        examples=resolver.outputs["examples"],
        order_by="t",
        length=4,
        label="y",
        label_name="y",
        split_at={"eval": "-4"},
    )
    scaled = tfxs.BatchNormalizer(examples=windows.outputs["examples"], features=["v"])
    balanced = tfxs.Oversampler(examples=scaled.outputs["examples"], label="y")
    statistics = tfx.components.StatisticsGen(examples=balanced.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics=statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        examples=balanced.outputs["examples"],
        schema=schema.outputs["schema"],
        preprocessing_fn="tests.support.user_module.preprocessing_fn",
        disable_statistics=True,
    )
    trainer = tfx.components.Trainer(
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        run_fn="tests.support.user_module.run_fn",
    )
    run(
        tmp_path,
        [source, resolver, windows, scaled, balanced, statistics, schema, transform, trainer],
    )
    assert sorted(row["window_end"][0] for row in rows(tmp_path, "SequenceWindower")) == list(
        range(23, 45)
    )
    model = tf.saved_model.load(str(newest(tmp_path, "Trainer/model") / "Format-Serving"))
    assert model.seen.numpy().tolist() == [2 * 18, 4]


def test_import_example_gen_a_schema_and_runtime_parameters(tmp_path):
    write_records(
        tmp_path / "in" / "a.gz", [{"id": i % 20, "t": i // 20, "v": i} for i in range(100)]
    )
    halves = [tfx.proto.SplitConfig.Split(name=name, hash_buckets=1) for name in ("train", "eval")]
    by_id = tfx.proto.SplitConfig(splits=halves, partition_feature_name="id")
    source = tfx.components.ImportExampleGen(
        str(tmp_path / "in"), output_config=tfx.proto.Output(split_config=by_id)
    )
    statistics = tfx.components.StatisticsGen(examples=source.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics=statistics.outputs["statistics"])
    windows = tfxs.SequenceWindower(
        examples=source.outputs["examples"],
        schema=schema.outputs["schema"],
        sequence_key="id",
        order_by=Parameter("order", default="t", ptype=str),
        length=Parameter("length", default=4, ptype=int),
        max_gap=Parameter("gap", default=1.5, ptype=float),
        allow_empty=Parameter("empty", default=1, ptype=int),
    )
    run(tmp_path, [source, statistics, schema, windows])
    found = rows(tmp_path, "SequenceWindower") + rows(tmp_path, "SequenceWindower", "eval")
    assert sorted(row["v"] for row in found) == [list(range(i, i + 80, 20)) for i in range(40)]
    options = json.loads((newest(tmp_path, "SequenceWindower/report") / "report.json").read_text())[
        "options"
    ]
    assert (options["max_gap"], options["allow_empty"]) == (1.5, True)


def test_other_options_are_checked_beside_a_runtime_parameter_without_a_default():
    examples, length = (
        tfxs.TableExampleGen(input_base="x").outputs["examples"],
        Parameter("n", ptype=int),
    )
    node = tfxs.SequenceWindower(examples=examples, order_by="t", length=length)
    assert node.exec_properties["option_length"] is length
    with pytest.raises(tfxs.OptionError, match="shift=0"):
        tfxs.SequenceWindower(examples=examples, order_by="t", length=length, shift=0)


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A module with a filter that keeps every example, beside a table."""
    (tmp_path / "a.csv").write_text("t,v\n1,1\n2,2\n3,3\n")
    monkeypatch.syspath_prepend(tmp_path)
    module = tmp_path / "cached_filter.py"
    module.write_text("def filter_map_fn(batch):\n    return batch, True\n")
    return module


def run_chain(folder, *steps):
    """Runs components one after another on the table, and returns those that were not cached."""
    sys.modules.pop("cached_filter", None)
    nodes = [tfxs.TableExampleGen(input_base=folder / "a.csv")]
    for kind, options in steps:
        nodes.append(kind(examples=nodes[-1].outputs["examples"], **options))
    return run(folder, nodes)


def test_the_cache_holds_until_data_an_option_or_the_function_changes(tmp_path, module):
    def pipeline(ratio=1.0):
        return run_chain(
            tmp_path,
            (tfxs.SequenceWindower, {"order_by": "t", "length": 2}),
            (tfxs.FilterMapper, {"fn": "cached_filter.filter_map_fn"}),
            (tfxs.BatchNormalizer, {"features": ["v"]}),
            (tfxs.Oversampler, {"label": "window_end", "splits": "rows", "ratio": ratio}),
        )

    assert len(pipeline()) == 5
    assert pipeline() == set()
    assert pipeline(ratio=0.5) == {"Oversampler"}
    module.write_text("def filter_map_fn(batch):\n    return batch, batch['window_end'] > 2\n")
    assert pipeline() == {"FilterMapper", "BatchNormalizer", "Oversampler"}
    assert len(rows(tmp_path, "Oversampler", "rows")) == 1


def test_the_cache_notices_a_changed_module_file_and_a_table_of_the_same_size(tmp_path, module):
    step, table = (tfxs.FilterMapper, {"module_file": module}), tmp_path / "a.csv"
    assert len(run_chain(tmp_path, step)) == 2
    assert run_chain(tmp_path, step) == set()
    module.write_text("def filter_map_fn(batch):\n    return batch, batch['t'] > 2\n")
    assert run_chain(tmp_path, step) == {"FilterMapper"}
    assert len(rows(tmp_path, "FilterMapper", "rows")) == 1

    before = table.stat().st_mtime_ns
    table.write_text("t,v\n1,1\n2,2\n3,9\n")
    os.utime(table, ns=(before, before + 1000))  # The same size, in the same second.
    assert len(run_chain(tmp_path, step)) == 2


def test_a_notebook_runs_the_components_and_shows_their_reports(tmp_path):
    from IPython.core.interactiveshell import InteractiveShell

    Path(tmp_path, "a.csv").write_text("t,v\n1,1\n2,2\n")
    settings = Config(HistoryManager={"enabled": False})  # It would leave a thread behind.
    InteractiveShell.instance(config=settings, ipython_dir=str(tmp_path))
    try:
        context = InteractiveContext(pipeline_root=str(tmp_path / "root"), beam_pipeline_args=BEAM)
        source = tfxs.TableExampleGen(input_base=tmp_path / "a.csv")
        context.run(source)
        windows = tfxs.SequenceWindower(examples=source.outputs["examples"], order_by="t", length=2)
        context.run(windows)
        with capture.capture_output() as captured:
            context.show(windows.outputs["report"])
    finally:
        InteractiveShell.clear_instance()
    assert "Timeline of 1 of 1 sequences" in captured.outputs[-1].data["text/html"]
