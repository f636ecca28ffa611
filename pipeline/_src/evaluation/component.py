"""TFX's Evaluator, set up so that our extractor reads the windows.

The stock executor parses every record in Python before any extractor sees it, which is slow, and
which packed windows do not allow. So it is given examples that each hold the path of one file.
"""

from typing import Any

from tfx import components
from tfx.components.evaluator import executor
from tfx.dsl.components.base import executor_spec
from tfx.types import artifact_utils, standard_artifacts

from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.io import examples_folder, filesystem
from tfx_sequences.pipeline._src.evaluation.extractor import PATH


class Executor(executor.Executor):
    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        (windows,), (evaluation,) = input_dict["examples"], output_dict["evaluation"]
        listing = standard_artifacts.Examples()
        listing.uri = examples_folder.new_scratch_folder(evaluation.uri)
        listing.split_names = windows.split_names
        try:
            for split in artifact_utils.decode_split_names(windows.split_names):
                files = examples_folder.find_split(windows.uri, split)
                paths = Block.from_dicts({PATH: file.path} for file in files)
                examples_folder.write_split(listing.uri, split, paths.to_records())
            super().Do({**input_dict, "examples": [listing]}, output_dict, exec_properties)
        finally:
            filesystem.remove(listing.uri)


class Evaluator(components.Evaluator):
    """Takes plain or packed windows. Its `module_path` must be that of our extractor."""

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
