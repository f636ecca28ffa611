import gc
import os

os.environ["NO_GCE_CHECK"] = "true"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import hypothesis
import pytest

from tests.support.cli import cli  # noqa: F401
from tests.support.gcs import gcs  # noqa: F401
from tests.support.s3 import (
    minio,  # noqa: F401
    real_s3,  # noqa: F401
    s3,  # noqa: F401
)

pytest_plugins = ["tests.support.cpu_time"]

# `HYPOTHESIS_PROFILE=long make test` searches further, from a fresh seed.
_shared = {
    "deadline": None,
    "database": None,
    "suppress_health_check": list(hypothesis.HealthCheck),
}
hypothesis.settings.register_profile(
    "ci", max_examples=50, derandomize=True, phases=[hypothesis.Phase.generate], **_shared
)
hypothesis.settings.register_profile("long", max_examples=500, **_shared)
hypothesis.settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "ci"))


@pytest.fixture
def lab(tmp_path):
    from tests.support.lab import Lab

    return Lab(tmp_path)


@pytest.fixture
def beam_lab(tmp_path):
    from tests.support.lab import LOCAL, Lab

    return Lab(tmp_path, LOCAL)


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Makes every few rows a block, a range and a shard of their own."""
    from tfx_sequences._src.engine import memory

    monkeypatch.setattr(memory, "SIZES", memory.Sizes(block=200, group=150, shard=400, pieces=2))


def pytest_make_parametrize_id(val):
    """Protobuf orders a map anew in each process, and xdist's workers must agree on test names."""
    return "bytes" if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no worker is left to finish one alone."""
    slow = (
        "test_replay",
        "test_runners",
        "test_run_folder",
        "test_rain",
        "test_trainer",
        "test_run_folders",
        "test_previous_model",
        "test_networks",
        "test_evaluation",
        "test_properties",
        "test_recipe",
        "test_predictor",
    )
    items.sort(key=lambda item: slow.index(item.path.stem) if item.path.stem in slow else len(slow))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Hides the millions of objects that TFX's imports make from every garbage collection."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)  # Tracing a graph makes many objects, and frees few.
        gc.enable()
