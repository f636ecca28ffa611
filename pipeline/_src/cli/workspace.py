"""A config, and the folder of its local runs."""

import argparse
import dataclasses
import hashlib
import json
import logging
import os
import re
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import DataError, OptionError
from tfx_sequences.pipeline._src.cli.terminal import printable
from tfx_sequences.pipeline._src.config import Config, example_path, load_config

_FORMAT_VERSION = 1
# What makes a path a pattern to TensorFlow and Beam, and bytes that are not UTF-8.
_MISREAD = re.compile(r"[*?[\\\ud800-\udfff]")

_logger = logging.getLogger("tfx_sequences")


def config_path(arguments: argparse.Namespace) -> Path:
    return example_path(arguments.example) if arguments.example else Path(arguments.config)


def plain_path(folder: Path) -> Path:
    """`folder`, or a link to it if stock components would misread its path, as in `data[1]`.

    The link is the same in every run, since TFX's cache remembers artifacts by their paths.
    """
    target = folder.absolute()
    if not (found := _MISREAD.search(str(target))):
        return folder
    problem = printable(f"TFX cannot work in {target}, because of the {found[0]} in that path")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()
    link = cache / "tfx-sequences" / hashlib.sha256(bytes(target)).hexdigest()[:16]
    refusal = OptionError(f"{problem}. Pass an --output-dir whose whole path has none.")
    if _MISREAD.search(str(link)):
        raise refusal
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.is_symlink():
            link.symlink_to(target)
    except OSError:
        raise refusal from None
    target.mkdir(parents=True, exist_ok=True)
    _logger.warning("%s, so it goes there through the link %s.", problem, link)
    return link


@dataclasses.dataclass(frozen=True)
class Workspace:
    path: Path
    config: Config
    folder: Path

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Workspace":
        path = config_path(arguments)
        config = load_config(path)
        folder = Path(arguments.output_dir or Path("output", config.name))
        is_needed = not getattr(arguments, "model", None)
        return cls(path, config, plain_path(folder) if is_needed else folder)

    def remember_push(self, model: Path, steps: dict[str, Any]) -> None:
        """Notes how the model's windows were made, since the config may change before the next."""
        pushed = {
            "format_version": _FORMAT_VERSION,
            "model": model.name,
            "config": self.config.model_dump(mode="json", exclude_unset=True),
            "table": {
                key: steps["TableExampleGen"]["figures"][key] for key in ("types", "day_first")
            },
            "filter_input": steps.get("FilterMapper", {}).get("features_in", {}),
        }
        (self.folder / "pushed.json").write_text(json.dumps(pushed, indent=1))

    def last_push(self) -> dict[str, Any]:
        try:
            pushed = json.loads((self.folder / "pushed.json").read_text())
        except FileNotFoundError:
            raise DataError(
                f"{self.folder} has no pushed model. Run the pipeline first, or pass --model."
            ) from None
        if pushed["format_version"] > _FORMAT_VERSION:
            raise DataError(f"{self.folder} is from a newer tfx-sequences. Upgrade to use it.")
        return {**pushed, "model": self.folder / "serving" / pushed["model"]}
