"""`fit`, which does what `init` and `run` do, from a notebook or a script."""

import dataclasses
import datetime
import functools
import hashlib
import os
import zoneinfo
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BeforeValidator, model_validator

from tfx_sequences._src.errors import DataError, Error, OptionError, prefixed
from tfx_sequences._src.options.base import Name, Names, Number, Options
from tfx_sequences._src.report import document
from tfx_sequences.pipeline._src.cli import Absent, Repeats, init, run
from tfx_sequences.pipeline._src.cli.workspace import Workspace
from tfx_sequences.pipeline._src.config.config import load_config
from tfx_sequences.pipeline._src.init.flags import Flags
from tfx_sequences.pipeline._src.output_folder import output_folder, plain_path, write_whole

if TYPE_CHECKING:
    from tfx_sequences._src.serving.predictor import Predictor

_NAME = "fit"


class _Arguments(Options):
    key: Names
    time: Names
    target: Name | None
    label: Name | None
    horizon: Any
    known: Names
    quantiles: Annotated[
        tuple[Number, ...], BeforeValidator(lambda v: np.ravel(v).tolist() if v is not None else ())
    ]
    absent: Absent | None
    repeats: Repeats | None
    options: dict[str, Any]

    @model_validator(mode="after")
    def _predicts_one(self) -> "_Arguments":
        if self.target and self.label:
            raise OptionError("pass target or label, not both.")
        return self


@dataclasses.dataclass(frozen=True, repr=False)
class FitResult:
    """What `fit` returns. A notebook shows it as the run's report.

    Attributes:
        report: The content of the run's `report.json`.
        folder: The run's folder. It holds `config.yaml`, to edit and to pass to
            `tfx-sequences run`, and the pushed model in `serving`.
    """

    report: dict[str, Any]
    folder: Path
    _model: Path | None

    @property
    def blessed(self) -> bool:
        """Whether the model is reliably better than its baseline."""
        return bool(self.report["blessed"])

    @property
    def metrics(self) -> pd.DataFrame:
        """A row for each metric on the eval split: its `value`, `baseline` and `baseline_is`."""
        metrics = pd.DataFrame.from_dict(self.report["metrics"], orient="index")
        return metrics[["value", "baseline", "baseline_is"]]

    @functools.cached_property
    def predictor(self) -> "Predictor":
        """The pushed model. Where a forecast's baseline has won, that is the baseline."""
        from tfx_sequences._src.serving.predictor import Predictor  # It loads TensorFlow.

        if not self._model:
            raise DataError(
                f"the model is not blessed. {' '.join(self.report['falls_short'])} To try it all "
                f"the same, pass {str(self.folder / 'artifacts/Trainer/model')!r} to Predictor."
            )
        return Predictor(self._model)

    def __repr__(self) -> str:
        return f"FitResult(blessed={self.blessed}, folder={str(self.folder)!r})"

    def _repr_html_(self) -> str:
        return document.framed(document.render(self.report))


def fit(
    rows: pd.DataFrame | str | os.PathLike[str],
    *,
    key: str | Sequence[str] = (),
    time: str | Sequence[str] = (),
    target: str | None = None,
    label: str | None = None,
    horizon: int | str | datetime.timedelta | None = None,
    known: str | Sequence[str] = (),
    quantiles: Sequence[float] = (),
    absent: str | None = None,
    repeats: str | None = None,
    options: Mapping[str, Any] | None = None,
    output_dir: str | os.PathLike[str] | None = None,
) -> FitResult:
    """Guesses a config for some rows, and runs it. The arguments are `tfx-sequences init`'s flags.

    Args:
        rows: A DataFrame, or the path of a table or of a folder of them. An index that has a name
            or holds times counts as a column. The times' zone becomes the `timezone`.
        key: The columns that tell sequences apart, or `"none"`.
        time: The column that orders the rows, or its parts.
        target: The numbers to forecast.
        label: The classes to predict.
        horizon: How far to look ahead: a count of rows, or a duration such as `"14d"`.
        known: Inputs whose later values are known, such as prices.
        quantiles: Levels to forecast too, such as `[0.1, 0.9]`.
        absent: `"zero"` or `"unknown"`: the target's value in steps without a row.
        repeats: `"drop"`, `"sum"` or `"mean"`: what becomes of rows that repeat another.
        options: Any of TableExampleGen's.
        output_dir: The run's folder. By default it lies in `output`, under a name that follows
            from the rows and the other arguments, so that a repeated call comes from the cache.
    """
    given = {**locals(), "horizon": _as_duration(horizon), "options": options or {}}
    with prefixed("fit"):
        arguments = _Arguments.from_arguments(given).model_dump()
    if not isinstance(rows, str | os.PathLike):
        rows = _with_index_as_columns(rows)
        zones = {str(kind.tz) for kind in rows.dtypes if isinstance(kind, pd.DatetimeTZDtype)}
        if len(zones) == 1 and zones <= zoneinfo.available_timezones():
            arguments["options"].setdefault("timezone", *zones)
    flags = Flags(**{**arguments, "quantiles": init.checked_levels(arguments["quantiles"])})
    content = None if isinstance(rows, str | os.PathLike) else _as_parquet(rows)
    source = content or os.fsencode(os.path.abspath(rows))
    digest = hashlib.sha256(source + repr(flags).encode()).hexdigest()[:8]
    folder = output_folder("output_dir", output_dir, f"{_NAME}-{digest}")
    config, data = folder / "config.yaml", os.fspath(folder / "rows.parquet" if content else rows)
    folder.mkdir(parents=True, exist_ok=True)
    if content:
        write_whole(Path(data), content)
    try:
        init.write_config(data, flags, _NAME, config)
    except Error as error:
        if "--" in str(error):
            error.args = (f"{error} With fit, a flag such as --key is the argument key.",)
        raise
    workspace = Workspace(config, load_config(config), plain_path(folder, "output_dir"))
    report = run.run(workspace)
    model = workspace.last_push()["model"].absolute() if report["pushed"] else None
    return FitResult(report, folder.absolute(), model)


def _as_duration(horizon: Any) -> Any:
    is_duration = isinstance(horizon, datetime.timedelta)
    return f"{horizon.total_seconds():f}s" if is_duration else horizon


def _with_index_as_columns(rows: Any) -> pd.DataFrame:
    if not isinstance(rows, pd.DataFrame):
        raise OptionError(f"fit: rows should be a DataFrame or a path, not {type(rows).__name__}.")
    index = rows.index.to_frame(index=False)
    if isinstance(rows.index, pd.DatetimeIndex | pd.PeriodIndex):
        index.columns = [rows.index.name or "index"]
    added = [name for name in index if isinstance(name, str) and name not in rows]
    return pd.concat([index[added], rows.reset_index(drop=True)], axis=1)


def _as_parquet(rows: pd.DataFrame) -> bytes:
    file = pa.BufferOutputStream()
    try:
        pq.write_table(pa.Table.from_pandas(rows, preserve_index=False), file)
    except (pa.ArrowException, ValueError) as error:
        reason = "; ".join(map(str, error.args))
        raise DataError(f"fit: the rows cannot be stored as a table ({reason}).") from None
    return file.getvalue().to_pybytes()
