"""A model that is pushed to the store is the next run's previous one."""

from tfx.proto import pusher_pb2
from tfx.types import standard_artifacts
from tfx.utils import proto_utils

from tests.support.s3 import BUCKET
from tfx_sequences.kubeflow._src.pushing import StagedPush
from tfx_sequences.pipeline._src.dag import previous_model

SERVING = f"minio://{BUCKET}/serving"


def save(folder, graph):
    (folder / "variables").mkdir(parents=True)
    (folder / "variables" / "variables.index").write_text("index")
    (folder / "saved_model.pb").write_text(graph)


def test_the_newest_whole_model_other_than_the_candidate_is_fetched(s3, tmp_path):
    wanted = pusher_pb2.PushDestination(filesystem={"base_directory": SERVING})
    for version in ("2", "10", "11"):
        push = StagedPush(proto_utils.proto_to_json(wanted), tmp_path / version)
        staged = proto_utils.json_to_proto(push.destination, pusher_pb2.PushDestination())
        save(tmp_path / staged.filesystem.base_directory / version, graph=version)
        push.finish(pushed := standard_artifacts.PushedModel())
    assert pushed.get_string_custom_property("pushed_destination") == f"{SERVING}/11"
    s3.put_object(Bucket=BUCKET, Key="serving/12/variables/variables.index", Body=b"")

    candidate, previous = standard_artifacts.Model(), standard_artifacts.Model()
    candidate.uri, previous.uri = str(tmp_path / "candidate"), str(tmp_path / "previous")
    save(tmp_path / "candidate" / "Format-Serving", graph="11")
    previous_model.Executor().Do(
        {"candidate": [candidate]}, {"previous": [previous]}, {"serving": SERVING}
    )
    assert (tmp_path / "previous" / "Format-Serving" / "saved_model.pb").read_text() == "10"
