"""A small config, and a way to save one beside its table."""

import yaml

from tests.support.machines import readings

FORECAST = {
    "name": "pumps",
    "data": {"input_base": "pumps.csv"},
    "windows": {
        "sequence_key": "pump",
        "order_by": "when",
        "length": 12,
        "features": ["flow", "Load (%)"],
        "targets": ["flow"],
        "horizon": 3,
        "split_at": {"eval": "-83h"},
    },
    "normalize": {"features": ["flow", "Load (%)"], "scope": "batch", "batch_key": "pump"},
    "task": {"type": "forecast", "target": "flow"},
    "model": {"steps": 300, "batch_size": 16, "learning_rate": 0.01},
}
REGRID = {"sequence_key": "pump", "order_by": "when", "step": "1h"}


def saved(folder, config):
    (folder / "pumps.csv").write_text(readings())
    (folder / "pumps.yaml").write_text(yaml.safe_dump(config))
    return folder / "pumps.yaml"
