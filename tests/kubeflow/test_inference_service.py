"""The InferenceService that `compile` writes."""

import inspect
import re

import pytest
import yaml
from kubernetes import client

from tests.support.configs import FORECAST
from tfx_sequences._src.io import clients
from tfx_sequences.pipeline._src.cli import _parser, main


def service(folder, backend="kfp", **config):
    (folder / "config.yaml").write_text(yaml.safe_dump({**FORECAST, **config}))
    arguments = [f"--backend={backend}", "--image=ours:1", f"--output={folder}/pumps.yaml"]
    assert main(["compile", str(folder / "config.yaml"), *arguments]) == 0
    file = folder / "pumps.inference-service.yaml"
    return yaml.safe_load(file.read_text()) if file.exists() else None


def check_fits(value, kind):
    """Compares with the types of Kubernetes' own client. A predictor is a pod's spec."""
    if item := re.fullmatch(r"list\[(.*)\]|dict\(str, (.*)\)", kind):
        for each in value.values() if item[2] else value:
            check_fits(each, item[1] or item[2])
    elif inspect.isclass(model := getattr(client, kind, None)):
        names = {written: name for name, written in model.attribute_map.items()}
        for key, each in value.items():
            check_fits(each, model.openapi_types[names[key]])
    else:
        assert kind in ("object", type(value).__name__)


def test_it_serves_the_models_on_the_pipelines_volume_with_a_command_that_parses(tmp_path):
    own = {"cpu": 0.5, "memory": "3Gi", "secrets": {"keys": {"mount": "/keys", "env": {"A": "a"}}}}
    everywhere = {"node_selector": {"disk": "a"}, "tolerations": [{"operator": "Exists"}]}
    found = service(tmp_path, kubeflow={"nodes": {"*": everywhere, "InferenceService": own}})
    check_fits(predictor := found["spec"]["predictor"], "V1PodSpec")
    (container,) = predictor["containers"]
    flags = _parser().parse_args([*container["command"][1:], *container["args"]])
    assert (flags.model_dir, flags.name, flags.host) == ("/data/pumps/serving", "pumps", "0.0.0.0")
    assert container["readinessProbe"]["httpGet"] == {
        "path": "/v1/models/pumps",
        "port": flags.port,
    }
    assert (container["image"], container["ports"][0]["containerPort"]) == ("ours:1", flags.port)
    assert container["resources"]["limits"] == {"cpu": "0.5", "memory": "3Gi"}
    volumes = {volume.pop("name"): volume for volume in predictor["volumes"]}
    assert {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]} == {
        "/data": {"persistentVolumeClaim": {"claimName": "tfx-sequences-data", "readOnly": True}},
        "/keys": {"secret": {"secretName": "keys"}},
    }
    assert predictor["nodeSelector"] == {"disk": "a"}
    assert found["metadata"]["labels"] == {"networking.kserve.io/visibility": "cluster-local"}


@pytest.mark.parametrize("name", ["7-pumps-", "p" * 63])
def test_in_kfps_store_it_gets_the_keys_and_has_a_name_that_kserve_takes(tmp_path, name):
    found = service(tmp_path, name=name, kubeflow={"storage": "minio://mlpipeline/a"})
    check_fits(predictor := found["spec"]["predictor"], "V1PodSpec")
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", found["metadata"]["name"])
    assert (
        "volumes" in predictor,
        [each["name"] for each in predictor["containers"][0]["env"]],
    ) == (
        False,
        [clients.MINIO_ENDPOINT, clients.MINIO_ACCESS_KEY, clients.MINIO_SECRET_KEY],
    )


def test_vertex_gets_none(tmp_path):
    assert service(tmp_path, "vertex", kubeflow={"storage": "gs://bucket/a"}) is None
