"""A user's own functions, which write what they are given into the current folder."""

import json
from pathlib import Path


def preprocessing_fn(inputs, custom_config):
    Path("custom_config.json").write_text(json.dumps(custom_config, indent=1))
    return {name: inputs[name] for name in ("flow", "label", "weight")}


def run_fn(fn_args):
    Path("hyperparameters.json").write_text(json.dumps(fn_args.hyperparameters, indent=1))
    raise RuntimeError("nothing to train")
