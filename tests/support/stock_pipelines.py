"""Runs components among stock ones, under TFX's own runners."""

from ml_metadata.proto import metadata_store_pb2
from tfx import v1 as tfx
from tfx.orchestration import metadata

from tests.support.lab import LOCAL, parse, read_records
from tests.support.machines import newest

BEAM = [*LOCAL, "--sdk_container_image=unused"]


def run(folder, components, root=None):
    """Returns the ids of the nodes that were not taken from the cache."""
    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(
        str(folder / "mlmd.db")
    )
    pipeline = tfx.dsl.Pipeline(
        "theirs",
        root or str(folder / "artifacts"),
        connection,
        components,
        enable_cache=True,
        beam_pipeline_args=BEAM,
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    with metadata.Metadata(connection) as handle:
        store = handle.store
        last = {
            node.name.split(".")[1]: max(
                store.get_executions_by_context(node.id), key=lambda e: e.id
            )
            for node in store.get_contexts_by_type("node")
        }
    return {n for n, e in last.items() if e.last_known_state != metadata_store_pb2.Execution.CACHED}


def rows(folder, node, split="train"):
    files = read_records(newest(folder, f"{node}/examples") / f"Split-{split}")
    return [parse(record) for records in files for record in records]
