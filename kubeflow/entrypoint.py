"""What each pod runs: one TFX executor, on the inputs that the backend describes.

Compiled files name this module and its two arguments. It has nothing to import.
"""

import argparse
import json
import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from absl import logging as absl_logging
from tfx.components.example_gen import driver
from tfx.dsl.components.base import base_beam_executor
from tfx.orchestration.portable import outputs_utils
from tfx.utils import import_utils, json_utils

from tfx_sequences._src.engine.beam import beam_flags
from tfx_sequences._src.errors import Error
from tfx_sequences._src.records import filesystem
from tfx_sequences.kubeflow._src import user_modules
from tfx_sequences.kubeflow._src.artifacts import Storage, Translator
from tfx_sequences.kubeflow._src.display import display
from tfx_sequences.kubeflow._src.node_description import NodeDescription

__all__: list[str] = []


def _run(node: NodeDescription, given: Mapping[str, Any], scratch: Path) -> None:
    user_modules.install(node.modules, scratch / "modules")
    output_file, described = given["outputs"]["outputFile"], given["outputs"].get("artifacts", {})
    in_pod = beam_flags.argument(node.beam_args, "environment_type") == "LOOPBACK"
    remote = beam_flags.has_remote_workers(node.beam_args) and not in_pod
    storage = Storage(output_file, node.staged, remote)
    translator = Translator(storage)
    inputs = translator.to_tfx(given.get("inputs", {}).get("artifacts", {}), node.inputs, False)
    outputs = translator.to_tfx(described, node.outputs, True)
    properties = _properties(node, given.get("inputs", {}).get("parameterValues", {}))

    if node.example_gen:
        kind = driver.FileBasedDriver if "input_base" in properties else driver.QueryBasedDriver
        properties = kind(None).resolve_exec_properties(properties, None, None)
        driver.update_output_artifact(properties, outputs["examples"][0].mlmd_artifact)

    executor = import_utils.import_class_by_path(node.executor)
    # Remote workers must reach the executor's temporary files too.
    beside = remote and os.path.dirname(next(iter(outputs.values()))[0].uri)
    temporary = os.path.join(beside or scratch, ".temp")
    context: dict[str, Any] = {"tmp_dir": temporary, "unique_id": scratch.name}
    if issubclass(executor, base_beam_executor.BaseBeamExecutor):
        context["beam_pipeline_args"] = node.beam_args
    executor(executor.Context(**context)).Do(inputs, outputs, properties)
    outputs_utils.tag_output_artifacts_with_version(outputs)

    result = {
        "parameterValues": {
            k: outputs[k][0].read() for k in given["outputs"].get("parameters", ())
        },
        "artifacts": {**translator.to_backend(outputs), **display(outputs, described, storage)},
    }
    filesystem.make_folder(os.path.dirname(output_file))
    filesystem.write(output_file, json.dumps(result))


def _properties(node: NodeDescription, values: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as the executor would get them from a local runner."""
    properties = {}
    for name, value in values.items():
        if name in node.encoded:
            value = json_utils.loads(value)
        elif name in node.integers:
            value = int(value)
        elif isinstance(value, dict):  # An exit handler's final status.
            value = json.dumps(value)
        properties[name] = value
    return properties


def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", type=json.loads, required=True, help="the NodeDescription")
    parser.add_argument("--input", type=json.loads, required=True, help="the ExecutorInput")
    arguments = parser.parse_args()
    del sys.argv[1:]  # TFX hands them to absl's flag parser.
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger("tfx_sequences").setLevel(logging.INFO)
    absl_logging.set_verbosity(absl_logging.INFO)
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        try:
            _run(NodeDescription(**arguments.task), arguments.input, Path(scratch))
        except Error as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    # TFX's native libraries can crash while the interpreter shuts down, and fail a finished step.
    os._exit(status)


if __name__ == "__main__":
    _main()
