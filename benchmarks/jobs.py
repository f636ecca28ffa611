"""Ours and the peers. Each takes an input folder, an output folder and Beam's arguments."""

import json

import apache_beam as beam
import numpy as np
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tfx import types
from tfx import v1 as tfx
from tfx.types import standard_artifacts

import tfx_sequences as tfxs
from benchmarks.datasets import FLOATS

LENGTH, SHIFT = 32, 4
WINDOWS = {"sequence_key": "id", "order_by": "t", "length": LENGTH, "shift": SHIFT}


class PlainLocalRunner(FnApiRunner):
    """Under this name, the components take the local runner for a cluster's."""


def _examples(folder):
    artifact = standard_artifacts.Examples()
    artifact.uri, artifact.split_names = str(folder), '["train"]'
    return artifact


def _execute(executor, arguments, inputs, outputs, properties):
    # The image's name spares stock executors the build of a package that nothing would use.
    context = executor.Context([*arguments, "--sdk_container_image=unused"])
    executor(context).Do(inputs, outputs, properties)


def ours(source, output, arguments, component, **options):
    inputs = {"input_examples": [_examples(source)]}
    if component == "TableExampleGen":
        inputs, splits = {}, {"splits": [{"name": "train", "pattern": "*"}]}
        options.update(input_base=source, input_config=splits)
    else:
        options.update(examples=types.Channel(type=standard_artifacts.Examples))
    if "other" in options:  # A folder.
        inputs["other"], options["other"] = [_examples(options["other"])], options["examples"]
    node, report = getattr(tfxs, component)(**options), tfxs.Report()
    report.uri = f"{output}/report"
    outputs = {"examples": [_examples(output)], "report": [report]}
    _execute(node.executor_spec.executor_class, arguments, inputs, outputs, node.exec_properties)


def _model(folder):
    artifact = standard_artifacts.Model()
    artifact.uri = str(folder)
    return artifact


def bulk_predictor(source, output, arguments, model, **options):
    kinds = {"examples": standard_artifacts.Examples, "model": standard_artifacts.Model}
    node = tfxs.BulkPredictor(
        **{k: types.Channel(type=kind) for k, kind in kinds.items()}, **options
    )
    outputs = {"predictions": [tfxs.Predictions()], "report": [tfxs.Report()]}
    for name, (artifact,) in outputs.items():
        artifact.uri = f"{output}/{name}"
    inputs = {"input_examples": [_examples(source)], "model": [_model(model)]}
    _execute(node.executor_spec.executor_class, arguments, inputs, outputs, node.exec_properties)


def bulk_inferrer(source, output, arguments, model, **windows):
    """SequenceWindower, and then TFX's BulkInferrer on its windows."""
    ours(source, f"{output}/windows", arguments, "SequenceWindower", **windows)
    kinds = {"examples": standard_artifacts.Examples, "model": standard_artifacts.Model}
    node = tfx.components.BulkInferrer(**{k: types.Channel(type=kind) for k, kind in kinds.items()})
    result = standard_artifacts.InferenceResult()
    result.uri = f"{output}/logs"
    inputs = {"examples": [_examples(f"{output}/windows")], "model": [_model(model)]}
    outputs = {"inference_result": [result]}
    _execute(node.executor_spec.executor_class, arguments, inputs, outputs, node.exec_properties)


def _per_record(source, output, arguments, transform):
    with beam.Pipeline(options=PipelineOptions(arguments)) as pipeline:
        _ = transform(
            pipeline | beam.io.ReadFromTFRecord(f"{source}/Split-train/*")
        ) | beam.io.WriteToTFRecord(f"{output}/Split-train/data", file_name_suffix=".gz")


def _keyed_row(record):
    feature = tf.train.Example.FromString(record).features.feature
    key, time, label = (feature[name].int64_list.value[0] for name in ("id", "t", "label"))
    return key, (time, label, *(feature[name].float_list.value[0] for name in FLOATS))


def _windows_of(group):
    key, rows = group
    times, labels, *floats = zip(*sorted(rows), strict=True)
    for start in range(0, len(times) - LENGTH + 1, SHIFT):
        example, stop = tf.train.Example(), start + LENGTH
        feature = example.features.feature
        feature["id"].int64_list.value.append(key)
        feature["window_start"].int64_list.value.append(times[start])
        feature["window_end"].int64_list.value.append(times[stop - 1])
        feature["label"].int64_list.value.extend(labels[start:stop])
        for name, values in zip(FLOATS, floats, strict=True):
            feature[name].float_list.value.extend(values[start:stop])
        yield example.SerializeToString()


def beam_windows(source, output, arguments):
    def transform(records):
        return records | beam.Map(_keyed_row) | beam.GroupByKey() | beam.FlatMap(_windows_of)

    _per_record(source, output, arguments, transform)


def _normalized(record):
    example = tf.train.Example.FromString(record)
    feature = example.features.feature
    # One array for all features: a NumPy call for each would take twice as long.
    values = np.array([feature[name].float_list.value[:] for name in FLOATS])
    centers, scales = values.mean(axis=1), values.std(axis=1)
    scales[scales == 0] = 1
    results = ((values - centers[:, None]) / scales[:, None]).tolist()
    for name, result, center, scale in zip(
        FLOATS, results, centers.tolist(), scales.tolist(), strict=True
    ):
        feature[name].float_list.value[:] = result
        feature[f"{name}_center"].float_list.value.append(center)
        feature[f"{name}_scale"].float_list.value.append(scale)
    return example.SerializeToString()


def beam_normalize(source, output, arguments):
    _per_record(source, output, arguments, lambda records: records | beam.Map(_normalized))


def addons_sampler(source, output, arguments):
    from tfx_addons.sampling import executor, spec

    properties = {
        spec.SAMPLER_LABEL_KEY: "label",
        spec.SAMPLER_SPLIT_KEY: json.dumps(["train"]),
        spec.SAMPLER_COPY_KEY: 1,
        spec.SAMPLER_SHARDS_KEY: 0,
        spec.SAMPLER_CLASSES_KEY: "null",
        spec.SAMPLER_SAMPLE_KEY: spec.SamplingStrategy.OVERSAMPLE,
    }
    inputs = {spec.SAMPLER_INPUT_KEY: [_examples(source)]}
    outputs = {spec.SAMPLER_OUTPUT_KEY: [_examples(output)]}
    _execute(executor.Executor, arguments, inputs, outputs, properties)


def csv_example_gen(source, output, arguments):
    splits = tfx.proto.Input(splits=[tfx.proto.Input.Split(name="train", pattern="*")])
    node = tfx.components.CsvExampleGen(input_base=str(source), input_config=splits)
    outputs = {"examples": [_examples(output)]}
    _execute(node.executor_spec.executor_class, arguments, {}, outputs, node.exec_properties)
