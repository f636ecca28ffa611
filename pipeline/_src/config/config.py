"""Loads and validates the YAML file that describes a pipeline."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tfx_sequences._src.errors import OptionError, prefixed, unknown
from tfx_sequences._src.formats import versions
from tfx_sequences._src.io.filesystem import is_local
from tfx_sequences._src.options.base import Bounds, Name, Options
from tfx_sequences._src.options.filter_map import FilterMapOptions
from tfx_sequences._src.options.join import MAX_JOINS, JoinOptions
from tfx_sequences._src.options.normalize import NormalizeOptions
from tfx_sequences._src.options.predict import BulkPredictOptions
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.table import TableOptions
from tfx_sequences._src.options.times import duration
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.user_code.user_functions import use_folder
from tfx_sequences.kubeflow._src.settings import Cluster
from tfx_sequences.pipeline._src.config.sections import (
    AUTO,
    ModelOptions,
    TaskOptions,
)
from tfx_sequences.pipeline._src.config.yaml_text import parse_yaml

EXAMPLES = Path(__file__).parents[2] / "examples"


class InputSplit(Options):
    name: Name
    pattern: Name


class InputConfig(Options):
    splits: tuple[InputSplit, ...]


class Data(TableOptions):
    input_base: Annotated[Name, BeforeValidator(lambda v: str(v) if isinstance(v, Path) else v)]
    input_config: InputConfig | None = None
    range_config: dict[str, Any] | None = None


class Join(JoinOptions):
    data: Data

    @property
    def _options(self) -> dict[str, Any]:
        """Joiner's keyword arguments."""
        return {name: value for name, value in section(self).items() if name != "data"}


class Config(Options):
    """A validated description of a pipeline. docs/guides/pipeline.md lists every key."""

    format_version: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,62}$")]
    data: Data
    join: Annotated[tuple[Join, ...], Field(max_length=MAX_JOINS)] = ()
    regrid: RegridOptions | None = None
    windows: WindowOptions
    filter: FilterMapOptions | None = None
    normalize: NormalizeOptions | None = None
    resample: ResampleOptions | None = None
    task: TaskOptions
    model: ModelOptions = ModelOptions()
    thresholds: dict[str, Bounds] = Field(default_factory=dict)
    predict: BulkPredictOptions | None = None
    beam_args: tuple[str, ...] = ()
    kubeflow: Cluster = Cluster()

    _folder: Path | None = PrivateAttr(None)
    _module_folder: str | None = PrivateAttr(None)  # Where its functions are looked for first.

    @field_validator("join")
    @classmethod
    def _in_the_datas_zone(cls, joins: tuple[Join, ...], info: ValidationInfo) -> tuple[Join, ...]:
        """Gives each joined table the `timezone` of `data`, unless it has its own."""

        def zoned(join: Join) -> Join:
            zone = join.data.timezone or info.data["data"].timezone
            data = join.data.model_copy(update={"timezone": zone} if zone else {})
            return join.model_copy(update={"data": data})

        return tuple(map(zoned, joins)) if "data" in info.data else joins

    @model_validator(mode="after")
    def _consistent(self) -> "Config":
        windows, task = self.windows, self.task
        for name in self.thresholds:
            if name not in task.metrics:
                raise OptionError("thresholds: " + unknown("metric", name, task.metrics))
        if not {"train", "eval"} <= set(self._splits):
            raise OptionError(
                "there must be a train and an eval split. Set windows.split_at, as in "
                "{eval: 2024-09-01}, or windows.split_by_sequence."
            )
        if self.regrid:
            _check_regrid(self.regrid, windows, self.data.timezone)
        if self.resample and "eval" in self.resample.splits:
            raise OptionError("resample.splits: a resampled eval split gives false metrics.")
        if windows.missing_targets == "keep" and not (self.model.run_fn or self.filter):
            raise OptionError(
                "windows.missing_targets: the model cannot learn from a missing label or target."
            )
        if windows.packed and self._transform_reads_windows:
            raise OptionError(
                "windows.packed: with your own preprocessing_fn or run_fn, the stock Transform "
                "reads the windows, so they cannot be packed."
            )
        if not self.filter:  # A filter may add what the windows lack.
            task.check_windows(windows)
        season = max(task.given_seasons, default=0)
        if season and (season > windows.length or windows.dilation > 1):
            raise OptionError(
                f"task.season={season} needs a windows.length of at least that, and no "
                "dilation, since the baseline repeats the history's last season."
            )
        if self.normalize and not task.target and task.label in self.normalize.features:
            raise OptionError(f"normalize.features should not hold the label, {task.label!r}.")
        if task.is_classifier and self.model.loss != "mae":
            raise OptionError("model.loss has an effect only with a forecast or a regression.")
        if self.predict and self.predict.long and not task.targets:
            raise OptionError("predict.long has an effect only with a forecast.")
        if self.predict and self.predict.top_k and task.type != "multiclass":
            raise OptionError("predict.top_k has an effect only with task.type: multiclass.")
        if self._may_serve_baseline and (
            self.resample or self.model.preprocessing_fn or {*task.targets} & {*self.model.ignore}
        ):
            raise OptionError(
                "model.type: auto forecasts from the targets' own history, so it cannot go with "
                "resample, a preprocessing_fn or an ignored target. Choose linear, dense or conv."
            )
        return self

    @property
    def _may_serve_baseline(self) -> bool:
        """Whether the baseline is one of the Trainer's candidates."""
        return self.model.type == AUTO and bool(self.task.targets) and not self.model.run_fn

    @property
    def _transform_reads_windows(self) -> bool:
        """Whether Transform gets all windows, with no step before it that would unpack them."""
        is_synthetic = self.resample is not None and self.resample.method != "copy"
        return not (self.model._is_built_in or self.filter or is_synthetic)

    @property
    def _packs(self) -> bool:
        """Whether the windows are packed. By default they are, unless a stock step reads them."""
        if "packed" in self.windows.model_fields_set:
            return self.windows.packed
        return not self._transform_reads_windows

    @property
    def _trainer_normalizes(self) -> bool:
        """Whether BatchNormalizer gets only a sample, and the Trainer repeats it as it reads.

        That saves a pass over all windows. Plain ones that each have their own centre also share
        no values, so their files would be many times as large as the raw ones.
        """
        by_window = self.normalize is not None and self.normalize.scope == "window"
        return by_window and not self.resample and self.model._is_built_in

    @property
    def _splits(self) -> list[str]:
        """The names of the windows' splits."""
        given = self.data.input_config.splits if self.data.input_config else ()
        return self.windows.output_splits or [split.name for split in given]


def _check_regrid(regrid: RegridOptions, windows: WindowOptions, data_zone: str | None) -> None:
    for name in windows.sequence_key:
        if name not in regrid.sequence_key:
            raise OptionError(
                f"regrid.sequence_key should hold {name!r}, as windows.sequence_key does, or "
                "each step would combine the rows of several sequences."
            )
    unit = getattr(duration(regrid.step), "unit", None)
    zone = regrid.timezone or data_zone or "UTC"
    if unit in ("d", "w", "bd", "mo", "q", "y") and windows.timezone not in (None, zone):
        raise OptionError(
            "regrid and windows should have the same timezone, to agree on the steps."
        )


def section(options: Options) -> dict[str, Any]:
    """Returns a section as a component's keyword arguments."""
    return options.model_dump(mode="json", exclude_unset=True)


def table_section(data: Data) -> dict[str, Any]:
    """Returns the options of a `data` section that say how to read a table, and not which."""
    return {k: v for k, v in section(data).items() if k in TableOptions.model_fields}


def numbered(name: str, number: int) -> str:
    """Names a node of the join with this number, from 1: `Joiner`, `Joiner2`, and so on."""
    return name if number == 1 else f"{name}{number}"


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
            values = parse_yaml(path.read_bytes(), Config)
        except OSError as error:
            raise OptionError(f"it cannot be read ({error.strerror}).") from None
        if not isinstance(values, dict):
            raise OptionError("a YAML config should hold keys such as name, data and windows.")
        config = _checked(values, path.absolute().parent)
    if config._folder != EXAMPLES and (config.filter or not config.model._is_built_in):
        config._module_folder = str(config._folder)
        use_folder(config._module_folder)
    return config


def load_example(name: str) -> Config:
    """Loads the config of the example `"rain"` or `"temperature"`."""
    return load_config(example_path(name))


def example_path(name: str) -> Path:
    known = {path.stem: path for path in EXAMPLES.glob("*.yaml")}
    if name not in known:
        raise OptionError(unknown("example", name, known))
    return known[name]


def _checked(values: Mapping[str, Any], folder: Path) -> Config:
    versions.CONFIG.check(values, "the config", OptionError)
    config = Config.parse(values)
    config._folder = folder
    return config


def located(config: Config, path: str) -> str:
    """Resolves a path in the config against the config's folder."""
    if not is_local(path):
        return path
    return str((config._folder or Path.cwd()) / os.path.expanduser(path))
