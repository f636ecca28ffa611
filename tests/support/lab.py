"""Runs real executors on real files. Files are written and read by TensorFlow, not by our code."""

import dataclasses
import itertools
import json
import math
from pathlib import Path

import pandas as pd
import tensorflow as tf
from tfx import types
from tfx.types import artifact_utils, standard_artifacts

import tfx_sequences as tfxs
from tests.support.in_memory import InProcessDriver
from tfx_sequences._src.engine.beam.beam_flags import LOCAL_RUNNER

NAN = float("nan")
LOCAL = [f"--runner={LOCAL_RUNNER}"]


def feature(value):
    values = value if isinstance(value, list) else [] if value is None else [value]
    if not values:
        return tf.train.Feature()
    if isinstance(values[0], str | bytes):
        encoded = [v.encode() if isinstance(v, str) else v for v in values]
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=encoded))
    if isinstance(values[0], float):
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def features(row):
    return tf.train.Features(feature={name: feature(value) for name, value in row.items()})


def serialize(row):
    if isinstance(row, bytes):
        return row
    return tf.train.Example(features=features(row)).SerializeToString()


def parse(record):
    """A dict of lists, with text as `str` and without the features that have no value."""
    found = tf.train.Example.FromString(record).features.feature
    lists = {k: getattr(f, f.WhichOneof("kind") or "int64_list").value for k, f in found.items()}
    return {
        name: [v.decode(errors="replace") if isinstance(v, bytes) else v for v in values]
        for name, values in lists.items()
        if values
    }


def write_records(path, rows):
    tf.io.gfile.makedirs(str(path).rpartition("/")[0])
    with tf.io.TFRecordWriter(str(path), "GZIP" if str(path).endswith(".gz") else "") as writer:
        for row in rows:
            writer.write(serialize(row))


def read_records(folder):
    """A list of records for each file."""
    paths = sorted(tf.io.gfile.glob(f"{folder}/*"))
    return [list(tf.compat.v1.io.tf_record_iterator(path, "GZIP")) for path in paths]


def rows_of(names, *rows):
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def series(values, start=1, **more):
    """Rows with t = 1, 2, ... and these values as v."""
    return [{"t": t, "v": v, **more} for t, v in enumerate(values, start)]


def plain(value):
    """Makes NaN equal to itself, and 1 different from 1.0."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in sorted(value.items())}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return "nan" if math.isnan(value) else f"{value + 0:.6g}f"
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def bag(rows):
    """Rows in a fixed order, to compare."""
    return sorted(map(plain, rows), key=repr)


@dataclasses.dataclass
class Result:
    examples: types.Artifact
    report_artifact: types.Artifact

    @property
    def splits(self):
        return artifact_utils.decode_split_names(self.examples.split_names)

    @property
    def report(self):
        with tf.io.gfile.GFile(f"{self.report_artifact.uri}/report.json") as file:
            return json.load(file)

    @property
    def html(self):
        return Path(self.report_artifact.uri, "report.html").read_text()

    def files(self, split="train"):
        return read_records(artifact_utils.get_split_uri([self.examples], split))

    def records(self, split="train"):
        return list(itertools.chain.from_iterable(self.files(split)))

    def rows(self, split="train"):
        return [parse(record) for record in self.records(split)]

    def values(self, name, split="train"):
        return sorted((row.get(name, []) for row in self.rows(split)), key=repr_if_nan)


class Predicted(Result):
    @property
    def frame(self):
        """The files as pandas reads them."""
        return pd.read_parquet(self.examples.uri)


def repr_if_nan(values):
    return [-math.inf if v != v else v for v in values]


class Lab:
    def __init__(self, root, beam=None):
        self.root, self.beam = root, beam
        self._numbers = itertools.count()

    def folder(self, name):
        return f"{self.root}/{name}-{next(self._numbers)}"

    def artifact(
        self, splits, *, shards=1, span=0, version=0, suffix=".gz", prefix="Split-", payload=None
    ):
        splits = splits if isinstance(splits, dict) else {"train": splits}
        artifact = standard_artifacts.Examples()
        artifact.uri = self.folder("input")
        artifact.split_names = artifact_utils.encode_split_names(list(splits))
        artifact.set_int_custom_property("span", span)
        artifact.set_int_custom_property("version", version)
        if payload:
            artifact.set_string_custom_property("payload_format", payload)
        for split, rows in splits.items():
            for shard in range(shards):
                write_records(
                    f"{artifact.uri}/{prefix}{split}/part-{shard}{suffix}", rows[shard::shards]
                )
        return artifact

    def schema(self, text):
        artifact = standard_artifacts.Schema()
        artifact.uri = self.folder("schema")
        Path(artifact.uri).mkdir()
        Path(artifact.uri, "schema.pbtxt").write_text(text)
        return artifact

    def run(self, kind, data=None, *, schema=None, beam=None, into=None, **options):
        """`data` is rows, rows by split, a result, an artifact or a list of artifacts.

        The executor runs on Beam if it has Beam arguments, from here or from the lab.
        """
        beam = beam or self.beam
        inputs = {}
        if kind is not tfxs.TableExampleGen:
            data = data.examples if isinstance(data, Result) else data
            if not isinstance(data, types.Artifact) and not _holds_artifacts(data):
                data = self.artifact(data)
            inputs["input_examples"] = data if isinstance(data, list) else [data]
            options["examples"] = types.Channel(type=standard_artifacts.Examples)
        if options.get("history") is not None:  # A list of artifacts.
            inputs["history"] = options["history"]
            options["history"] = types.Channel(type=standard_artifacts.Examples)
        if (other := options.get("other")) is not None:  # Rows, or a result.
            inputs["other"] = [
                other.examples if isinstance(other, Result) else self.artifact(other)
            ]
            options["other"] = types.Channel(type=standard_artifacts.Examples)
        if schema:
            inputs["schema"] = [self.schema(schema)]
            options["schema"] = types.Channel(type=standard_artifacts.Schema)
        component = kind(**options)
        result = Result(standard_artifacts.Examples(), tfxs.Report())
        result.examples.uri = into or self.folder("examples")
        self._execute(component, inputs, "examples", result, beam)
        return result

    def predict(self, data, model, *, others=(), blessing=None, beam=None, into=None, **options):
        """Runs BulkPredictor with the model in a folder. `blessing` is a list of artifacts."""

        def given(rows):
            return [rows.examples if isinstance(rows, Result) else self.artifact(rows)]

        inputs = {"input_examples": given(data), "model": [standard_artifacts.Model()]}
        inputs["model"][0].uri = str(model)
        inputs |= {f"other_{number}": given(rows) for number, rows in enumerate(others, 1)}
        if blessing is not None:
            inputs["model_blessing"] = blessing
            options["model_blessing"] = types.Channel(type=standard_artifacts.ModelBlessing)
        examples, *others = (types.Channel(type=standard_artifacts.Examples) for _ in (0, *others))
        model = types.Channel(type=standard_artifacts.Model)
        component = tfxs.BulkPredictor(examples=examples, model=model, others=others, **options)
        result = Predicted(tfxs.Predictions(), tfxs.Report())
        result.examples.uri = into or self.folder("predictions")
        self._execute(component, inputs, "predictions", result, beam or self.beam)
        return result

    def _execute(self, component, inputs, output, result, beam):
        result.report_artifact.uri = self.folder("report")
        executor = component.executor_spec.executor_class
        outputs = {output: [result.examples], "report": [result.report_artifact]}
        executor = executor(executor.Context(list(beam))) if beam else _in_process(executor)
        executor.Do(inputs, outputs, component.exec_properties)

    def window(self, data, **options):
        return self.run(tfxs.SequenceWindower, data, **{"order_by": "t", **options})

    def join(self, data, other, **options):
        return self.run(tfxs.Joiner, data, other=other, **options)

    def normalize(self, data, **options):
        return self.run(tfxs.BatchNormalizer, data, **{"features": ["v"], **options})

    def oversample(self, data, **options):
        return self.run(tfxs.Oversampler, data, **options)

    def filter_map(self, data, fn, **options):
        return self.run(tfxs.FilterMapper, data, fn=f"{fn.__module__}.{fn.__name__}", **options)

    def tables(self, files, **options):
        """`files` is one file's content, or contents by name."""
        base = Path(self.folder("tables"))
        for name, content in (files if isinstance(files, dict) else {"a.csv": files}).items():
            (base / name).parent.mkdir(parents=True, exist_ok=True)
            (base / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.run(tfxs.TableExampleGen, input_base=base, **options)


def _holds_artifacts(data):
    return isinstance(data, list) and data and isinstance(data[0], types.Artifact)


def _in_process(executor):
    class InProcess(executor):
        def driver(self):
            return InProcessDriver()

    return InProcess()
