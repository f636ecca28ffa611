"""`compile`: a config as a file for Kubeflow Pipelines or Vertex AI."""

import argparse
import re
from pathlib import Path, PurePosixPath
from typing import Any

from tfx import v1 as tfx

from tfx_sequences._src.errors import OptionError, quoted
from tfx_sequences._src.io import object_store
from tfx_sequences._src.user_code.own_modules import own_file
from tfx_sequences.kubeflow._src import pod_settings, user_modules
from tfx_sequences.kubeflow._src.compiler import Compiler, write_documents
from tfx_sequences.kubeflow._src.resources import Resources
from tfx_sequences.kubeflow._src.settings import EVERY_NODE, Settings
from tfx_sequences.pipeline._src.cli.terminal import say
from tfx_sequences.pipeline._src.cli.workspace import config_path
from tfx_sequences.pipeline._src.config.config import Config, load_config, located
from tfx_sequences.pipeline._src.dag.graph import Placement, create_components
from tfx_sequences.pipeline._src.training.plan import RUN_PARAMETERS

_VOLUME = "/data"
_STOCK_BUCKET = "minio://mlpipeline/tfx-sequences"


def main(arguments: argparse.Namespace) -> None:
    config, backend = load_config(config_path(arguments)), arguments.backend
    cluster = config.kubeflow
    storage = _storage(config, backend, is_example=bool(arguments.example))
    if storage:
        _check_storage(storage, backend)
    folder = storage and f"{storage.rstrip('/')}/{config.name}"
    if config.task.must_beat_previous and not folder:
        raise OptionError(
            "task.must_beat_previous needs a place where pushed models stay. Set kubeflow.storage."
        )

    nodes = {"Trainer": Resources(retries=2), EVERY_NODE: Resources()}
    if backend == "kfp" and cluster.claim and storage and storage.startswith("/"):
        nodes[EVERY_NODE] = Resources(volumes={cluster.claim: storage})
    for node, own in cluster.nodes.items():
        nodes[node] = pod_settings.merged(nodes.get(node, Resources()), own)
    settings = Settings.parse(
        {
            "image": arguments.image,
            "backend": backend,
            "gpus": arguments.gpus,
            "gpu_type": cluster.gpu_type,
            "nodes": nodes,
            "object_store": cluster.object_store,
        }
    )

    data = _data_location(config, folder)
    training = {name: _parameter(name, getattr(config.model, name)) for name in RUN_PARAMETERS}
    placement = Placement(
        input_base=_parameter("data", data),
        # Pusher must have a destination. Its pushed_model artifact holds the model as well.
        serving=f"{folder}/serving" if folder else "serving",
        checkpoints=folder and f"{folder}/checkpoints",
        gpus=arguments.gpus,
        training=training,
        # Looking for that model cannot be cached, and so neither can the steps after it.
        compares=config.task.must_beat_previous,
    )
    pipeline = tfx.dsl.Pipeline(
        pipeline_name=config.name,
        pipeline_root="",
        components=create_components(config, placement),
        beam_pipeline_args=list(
            config.beam_args if cluster.beam_args is None else cluster.beam_args
        ),
        enable_cache=True,
    )
    documents = Compiler(settings, _sources_beside(config)).compile(pipeline)
    write_documents(arguments.output, documents)
    say(f"Wrote {arguments.output}. It reads {data}, unless the run parameter `data` is set.")
    say(f"A blessed model goes to {placement.serving if folder else 'the artifact pushed_model'}.")
    paths = {"TableExampleGen": data, "Trainer": placement.checkpoints, "Pusher": placement.serving}
    if placement.compares:
        paths["PreviousModel"] = placement.serving
    for node, path in paths.items():
        if path and path.startswith("/") and not _is_mounted(path, node, settings):
            say(
                f"Warning: {node} has no volume for {path}. It sees only the image's files there, "
                "and what it writes there is lost. Check kubeflow.storage, claim and nodes."
            )


def _is_mounted(path: str, node: str, settings: Settings) -> bool:
    if settings.backend == "vertex":
        return path.startswith("/gcs/")  # Vertex mounts buckets there.
    resources = pod_settings.merged(
        settings.nodes[EVERY_NODE], settings.nodes.get(node, Resources())
    )
    return any(PurePosixPath(path).is_relative_to(mount) for mount in resources.volumes.values())


def _check_storage(storage: str, backend: str) -> None:
    """Anything else would be a folder inside each pod, and vanish with the model in it."""
    if not re.match(r"(/|[a-z][a-z0-9]*:///?)[^/]", storage):
        raise OptionError(
            f"kubeflow.storage={quoted(storage)} should be an absolute folder, such as "
            f"{_VOLUME}, or a bucket's URI, such as {_STOCK_BUCKET} or gs://bucket/folder."
        )
    if backend == "vertex" and storage.startswith("minio://"):
        raise OptionError(
            f"kubeflow.storage={quoted(storage)} is in KFP's own store, which Vertex cannot "
            "reach. Set it to a gs:// folder."
        )


def _parameter(name: str, default: Any) -> Any:
    return tfx.dsl.experimental.RuntimeParameter(name, ptype=type(default), default=default)


def _storage(config: Config, backend: str, is_example: bool) -> str | None:
    """What holds models and checkpoints. Data that needs no volume should not bring one in."""
    cluster = config.kubeflow
    if cluster.storage or backend != "kfp" or not cluster.claim:
        return cluster.storage
    data = cluster.data or config.data.input_base
    given = cluster.model_fields_set
    # A config that does not mention the store has its models on the volume, where servers look.
    packaged = data.startswith("package://") and (is_example or "object_store" in given)
    needs_no_volume = packaged or object_store.is_remote(data)
    return _STOCK_BUCKET if needs_no_volume and "claim" not in given else _VOLUME


def _data_location(config: Config, folder: str | None) -> str:
    if config.kubeflow.data or "://" in config.data.input_base:
        return config.kubeflow.data or config.data.input_base
    if not folder:
        raise OptionError(
            "the pods cannot see this machine's files. Set kubeflow.data to the data's URI."
        )
    return f"{folder}/input"


def _sources_beside(config: Config) -> dict[str, user_modules.Sources]:
    """For each node, the modules next to the config that its function comes from."""
    functions = {
        "FilterMapper": config.filter.fn if config.filter else None,
        "Transform": config.model.preprocessing_fn,
        "Trainer": config.model.run_fn,
    }
    modules = {node: path.rpartition(".")[0] for node, path in functions.items() if path}
    sources: dict[str, user_modules.Sources] = {}
    root = Path(located(config, "."))
    for node, name in modules.items():
        file = own_file(name)
        beside = [root / (name.replace(".", "/") + end) for end in (".py", "/__init__.py")]
        if file and file in beside:
            sources[node] = user_modules.collect(file, root)
    if config.filter and config.filter.module_file:
        file = Path(located(config, config.filter.module_file))
        if file.is_relative_to(root):
            imported = user_modules.collect(file, root)
            del imported[file.relative_to(root).as_posix()]  # FilterMapper holds its text already.
            sources["FilterMapper"] = imported
    return sources
