"""How good the models are: whole runs of a config, over several seeds."""

import concurrent.futures
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import yaml

from benchmarks.datasets import CACHE
from tfx_sequences.pipeline import load_example

RESAMPLING = {
    "None": None,
    "Copies": {"method": "copy"},
    "SMOTE": {"method": "smote"},
    "Jitter": {"method": "jitter"},
}
_SECONDS_FOR_A_RUN = 900


def example(name):
    return load_example(name).model_dump(mode="json", exclude_unset=True)


def seeded(config, seed):
    """Without thresholds, so that a poor model is no failed run."""
    sections = {name: config[name] for name in ("model", "resample") if config.get(name)}
    reseeded = {name: section | {"seed": seed} for name, section in sections.items()}
    return config | reseeded | {"thresholds": {}, "task": config["task"] | {"confidence": 0.5}}


def report_of(config, folder):
    path = folder / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    program = Path(sys.executable).with_name("tfx-sequences")
    subprocess.run(
        [program, "run", path, "--output-dir", folder / "run"],
        check=True,
        stdout=subprocess.DEVNULL,
        timeout=_SECONDS_FOR_A_RUN,
    )
    return json.loads((folder / "run" / "report.json").read_text())


def reports(configs, seeds):
    """For each named config, the reports of its seeds, which share a cache."""

    def of_seeds(name):
        folder = CACHE / "quality" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return [report_of(seeded(configs[name], seed), folder) for seed in range(seeds)]

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(configs, pool.map(of_seeds, configs), strict=True))


def spread(reports, metric, split="metrics"):
    values = [report[split][metric]["value"] for report in reports]
    return f"{statistics.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def rain_by_resampling():
    rain = example("rain")
    rain["windows"]["split_at"] = {"eval": "2013-09-01"}
    rain["model"] = {"type": "conv", "steps": 1000, "weight_decay": 4}
    return {
        name: rain | {"resample": method and rain["resample"] | method}
        for name, method in RESAMPLING.items()
    }
