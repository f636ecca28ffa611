"""Finds the config and the run folder that a command names, and keeps its `pushed.json`."""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.formats import versions
from tfx_sequences._src.recipe.stored import read_recipe
from tfx_sequences.pipeline._src.config.config import Config, example_path, load_config
from tfx_sequences.pipeline._src.output_folder import output_folder, plain_path, write_whole


def config_path(arguments: argparse.Namespace) -> Path:
    return example_path(arguments.example) if arguments.example else Path(arguments.config)


@dataclasses.dataclass(frozen=True)
class Workspace:
    """A config, the path of its file, and the folder of its local runs."""

    path: Path
    config: Config
    folder: Path

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Workspace":
        path = config_path(arguments)
        config = load_config(path)
        folder = output_folder("--output-dir", arguments.output_dir, config.name)
        is_needed = not getattr(arguments, "model", None)
        return cls(path, config, plain_path(folder) if is_needed else folder)

    def remember_push(self, model: Path, examples: str) -> None:
        """Records how the model's windows were made, since the config may change afterwards."""
        recipe = read_recipe(examples)
        pushed = {
            "format_version": versions.PUSHED.version,
            "model": model.name,
            "config": self.config.model_dump(mode="json", exclude_unset=True),
            # A model from a user's own run_fn may not carry it.
            "recipe": recipe and recipe.to_dict(),
        }
        write_whole(self.folder / "pushed.json", json.dumps(pushed, indent=1).encode())

    def last_push(self) -> dict[str, Any]:
        try:
            pushed = json.loads((self.folder / "pushed.json").read_text())
        except FileNotFoundError:
            trained = self.folder / "artifacts/Trainer/model"
            advice = (
                f"A model that was not blessed lies in {trained}; pass it as --model."
                if trained.exists()
                else "Run the pipeline first. If it ran in another folder, go there, or pass "
                "--output-dir or --model."
            )
            raise DataError(f"{self.folder.absolute()} has no pushed model. {advice}") from None
        except ValueError:
            raise DataError(
                f"{self.folder / 'pushed.json'} is cut off or damaged. Run the pipeline again, "
                "which writes it anew, or pass --model."
            ) from None
        versions.PUSHED.check(pushed, str(self.folder / "pushed.json"))
        return {**pushed, "model": self.folder / "serving" / pushed["model"]}
