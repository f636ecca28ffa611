"""Gives a recipe a Transform's graph, without the component."""

import tensorflow_transform.beam as tft_beam
from apache_beam import Create, Pipeline
from apache_beam.options.pipeline_options import PipelineOptions
from tensorflow_transform.tf_metadata import dataset_metadata, metadata_io

from tests.support.lab import LOCAL
from tests.support.recipes import recipe_of


def past_transform(result, spec, preprocessing_fn, tmp_path):
    data = [{name: row[name] for name in spec} for row in result.rows()]
    with Pipeline(options=PipelineOptions(LOCAL)) as beam, tft_beam.Context(str(tmp_path / "t")):
        dataset = beam | Create(data), dataset_metadata.DatasetMetadata.from_feature_spec(spec)
        graph = dataset | tft_beam.AnalyzeDataset(preprocessing_fn)
        _ = graph | tft_beam.WriteTransformFn(str(tmp_path / "graph"))
    metadata_io.write_metadata(dataset[1], str(tmp_path / "graph/metadata"))
    return recipe_of(result, transform_graph_path=str(tmp_path / "graph"))
