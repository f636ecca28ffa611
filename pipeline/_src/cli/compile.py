"""The `compile` command, which compiles a config for Kubeflow Pipelines or Vertex AI."""

import argparse
import re
from pathlib import Path

from tfx import v1 as tfx

from tfx_sequences._src.errors import OptionError, listed, prefixed
from tfx_sequences._src.user_code.own_modules import own_file
from tfx_sequences.kubeflow._src import user_modules
from tfx_sequences.kubeflow._src.compiler import Compiler, write_documents
from tfx_sequences.kubeflow._src.inference_service import inference_service
from tfx_sequences.kubeflow._src.settings import Cluster, Deployment, ObjectStore, lacks_volume
from tfx_sequences.pipeline._src.cli.terminal import say
from tfx_sequences.pipeline._src.cli.workspace import config_path
from tfx_sequences.pipeline._src.config.config import Config, load_config, located, numbered
from tfx_sequences.pipeline._src.dag.graph import OWN_FUNCTION_NODES, Placement, create_components


def main(arguments: argparse.Namespace) -> None:
    config = load_config(config_path(arguments))
    cluster = _without_idle_nodes(config)
    if arguments.object_store:
        with prefixed("--object-store"):
            store = ObjectStore.parse(
                {**dict(cluster.object_store), "endpoint": arguments.object_store}
            )
        cluster = cluster.model_copy(update={"object_store": store})
    joined = [join.data.input_base for join in config.join]
    deployment = Deployment(cluster, arguments.backend, config.name, config.data.input_base, joined)
    folder, data = deployment.folder, deployment.data
    settings = deployment.settings(arguments.image, arguments.gpus, config.task.refit)
    if config.task.must_beat_previous and not folder:
        raise OptionError(
            "task.must_beat_previous needs a place where pushed models stay. Set kubeflow.storage."
        )
    placement = Placement(
        input_base=data,
        # Pusher must have a destination. Its pushed_model artifact holds the model as well.
        serving=f"{folder}/serving" if folder else "serving",
        checkpoints=f"{folder}/checkpoints" if folder else None,
        joined=deployment.joined,
        gpus=arguments.gpus,
        has_run_parameters=True,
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
    for number, table in enumerate(deployment.joined, start=1):
        say(f"It joins {table}, unless the run parameter `join_{number}` is set.")
    say(f"A blessed model goes to {placement.serving if folder else 'the artifact pushed_model'}.")
    if folder and arguments.backend == "kfp":
        file = re.sub(r"(\.ya?ml)?$", ".inference-service.yaml", arguments.output, count=1)
        write_documents(file, [inference_service(config.name, placement.serving, settings)])
        say(f"Wrote {file}, with which KServe serves that model.")
    paths = {"TableExampleGen": data, "Trainer": placement.checkpoints, "Pusher": placement.serving}
    paths |= {numbered("JoinedTable", n): path for n, path in enumerate(deployment.joined, start=1)}
    if placement.compares:
        paths["PreviousModel"] = placement.serving
    for node, path in paths.items():
        if path and lacks_volume(settings, node, path):
            say(
                f"Warning: {node} has no volume for {path}. It sees only the image's files there, "
                "and what it writes there is lost. Check kubeflow.storage, claim and nodes."
            )


def _without_idle_nodes(config: Config) -> Cluster:
    """Leaves out the settings of steps that run only for a user's own functions."""
    cluster = config.kubeflow
    idle = cluster.nodes.keys() & (OWN_FUNCTION_NODES if config.model._is_built_in else ())
    if idle:
        say(f"kubeflow.nodes: the built-in model runs no {listed(sorted(idle))}.")
    nodes = {name: resources for name, resources in cluster.nodes.items() if name not in idle}
    return cluster.model_copy(update={"nodes": nodes})


def _sources_beside(config: Config) -> dict[str, user_modules.Sources]:
    """Collects for each node the modules beside the config that its function needs."""
    functions = {
        "FilterMapper": config.filter.fn if config.filter else None,
        "Transform": config.model.preprocessing_fn,
        "Trainer": config.model.run_fn,
        "Refitter": config.model.run_fn if config.task.refit else None,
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
