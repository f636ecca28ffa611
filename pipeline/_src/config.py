"""The YAML file that describes a pipeline."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from tfx_sequences._src.errors import OptionError, prefixed, unknown
from tfx_sequences._src.options.base import Integer, Name, Names, Number, Options, Positive
from tfx_sequences._src.options.filter_map import FilterMapOptions
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.resample import ResampleOptions, class_name
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.options.window import FUTURE, WindowOptions
from tfx_sequences.pipeline._src.resources import Cluster

FORMAT_VERSION = 1
EXAMPLES = Path(__file__).parent.parent / "examples"

# The first of each is the one in which a model must beat its baseline.
METRICS = {
    "binary": ("average_precision", "recall", "precision"),
    "multiclass": ("balanced_accuracy", "accuracy"),
    "forecast": ("mae", "rmse"),
}


class InputSplit(Options):
    name: Name
    pattern: Name


class InputConfig(Options):
    splits: tuple[InputSplit, ...]


class Data(TableOptions):
    input_base: Annotated[Name, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
    input_config: InputConfig | None = None
    range_config: dict[str, Any] | None = None


class Task(Options):
    type: Literal["binary", "multiclass", "forecast"]
    label: Name = "label"
    positive: Annotated[str, BeforeValidator(class_name)] = "1"
    target: Name | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "Task":
        if self.type == "forecast" and not self.target:
            raise OptionError("a forecast needs a target.")
        self._only_with(self.type == "forecast", "type: forecast", "target")
        self._only_with(self.type != "forecast", "a classifier", "label")
        self._only_with(self.type == "binary", "type: binary", "positive")
        return self

    @property
    def answer(self) -> str:
        """The feature that the model learns to give."""
        return FUTURE + self.target if self.target else self.label


class Model(Options):
    hidden_units: tuple[Positive, ...] = (64,)
    steps: Positive = 2000
    batch_size: Positive = 128
    learning_rate: Annotated[Number, Field(gt=0)] = 0.003
    seed: Annotated[Integer, Field(ge=0, lt=2**31)] = 0
    mixed_precision: bool = False
    checkpoint_steps: Positive = 500
    ignore: Names = ()
    preprocessing_fn: Name | None = None
    run_fn: Name | None = None


class Bounds(Options):
    min: Number | None = None
    max: Number | None = None


class Config(Options):
    """A checked pipeline description. docs/pipeline.md has every key."""

    format_version: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")]
    data: Data
    windows: WindowOptions
    filter: FilterMapOptions | None = None
    normalize: NormalizeOptions | None = None
    resample: ResampleOptions | None = None
    task: Task
    model: Model = Model()
    thresholds: dict[str, Bounds] = Field(default_factory=dict)
    beam_args: tuple[str, ...] = ()
    kubeflow: Cluster = Cluster()

    _folder: Path | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        windows, task = self.windows, self.task
        for name in self.thresholds:
            if name not in METRICS[task.type]:
                raise OptionError("thresholds: " + unknown("metric", name, METRICS[task.type]))
        named = (
            [split.name for split in self.data.input_config.splits]
            if self.data.input_config
            else []
        )
        if not {"train", "eval"} <= set(windows.output_splits or named):
            raise OptionError(
                "there must be a train and an eval split. Set windows.split_at, as in "
                "{eval: 2024-09-01}, or windows.split_by_sequence."
            )
        if self.resample and "eval" in self.resample.splits:
            raise OptionError("resample.splits: a resampled eval split gives false metrics.")
        if windows.missing_targets == "keep" and not (self.model.run_fn or self.filter):
            raise OptionError(
                "windows.missing_targets: the model cannot learn from a missing answer."
            )
        if task.target and task.target not in windows.targets and not self.filter:
            raise OptionError(f"task.target {task.target!r} should be one of windows.targets.")
        history = [task.target] if windows.features is None else windows.features
        if task.target and task.target not in history and not self.filter:
            raise OptionError(
                f"windows.features should hold {task.target!r}, which the baseline repeats."
            )
        if not task.target and not windows.label and not self.filter:
            raise OptionError("a classifier needs windows.label, or a filter that adds a label.")
        if not task.target and self.normalize and task.label in self.normalize.features:
            raise OptionError(f"normalize.features should not hold the label, {task.label!r}.")
        return self


def section(options: Options, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
    """A section as a component's keyword arguments."""
    return options.model_dump(mode="json", exclude_unset=True, exclude=set(without))


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and keeps a column named `on`, `no` or `off` a name."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def _bool(self, node: Any) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader._bool)


def parse_yaml(text: str | bytes) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise OptionError(f"{where}{getattr(error, 'problem', error)}.") from None


def load_config(source: str | os.PathLike[str] | Mapping[str, Any] | Config) -> Config:
    """Reads and checks a config, given as a YAML file or as a dict.

    In a file, paths are relative to the file, and the modules beside it can be imported.
    """
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return _checked(source, Path.cwd())
    path = Path(source)
    with prefixed(str(path)):
        try:
            values = parse_yaml(path.read_bytes())
        except OSError as error:
            raise OptionError(f"it cannot be read ({error.strerror}).") from None
        if not isinstance(values, dict):
            raise OptionError("it should hold keys such as name, data and windows.")
        config = _checked(values, path.absolute().parent)
    if config._folder != EXAMPLES and str(config._folder) not in sys.path:
        sys.path.append(str(config._folder))
    return config


def load_example(name: str) -> Config:
    """The config of `"rain"` or `"temperature"`."""
    return load_config(example_path(name))


def example_path(name: str) -> Path:
    known = {path.stem: path for path in EXAMPLES.glob("*.yaml")}
    if name not in known:
        raise OptionError(unknown("example", name, known))
    return known[name]


def _checked(values: Mapping[str, Any], folder: Path) -> Config:
    version = values.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise OptionError(f"format_version {version} needs a newer tfx-sequences.")
    config = Config.parse(values)
    config._folder = folder
    return config


def located(config: Config, path: str) -> str:
    """A path of the config's, made absolute."""
    return path if "://" in path else str((config._folder or Path.cwd()) / os.path.expanduser(path))
