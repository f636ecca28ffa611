"""The BulkPredictor component and its executor."""

from __future__ import annotations

import datetime
import logging
import uuid
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tfx import types
from tfx.components.util import model_utils
from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel, standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.options.base import MAX_RECORD_BYTES
from tfx_sequences._src.options.join import MAX_JOINS
from tfx_sequences._src.options.predict import BulkPredictOptions
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.report import document
from tfx_sequences._src.serving.bulk import PREDICTIONS, OtherTable, Predicting
from tfx_sequences._src.serving.loaded_model import find_model
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.tfx.report_artifact import Report

_OTHERS = [f"other_{number}" for number in range(1, MAX_JOINS + 1)]

_logger = logging.getLogger("tfx_sequences")


class Predictions(types.Artifact):
    """The artifact type of BulkPredictor's `predictions`: a folder of Parquet files.

    Its custom property `predicted` is 0 if the model was not blessed, and the folder is then empty.
    """

    TYPE_NAME = "tfx_sequences.Predictions"  # On Kubeflow, TFX imports a type by this name.


class Spec(component.Spec):
    INPUTS: ClassVar[dict[str, Any]] = {
        "input_examples": ChannelParameter(type=standard_artifacts.Examples),
        "model": ChannelParameter(type=standard_artifacts.Model),
        "model_blessing": ChannelParameter(type=standard_artifacts.ModelBlessing, optional=True),
        **{
            key: ChannelParameter(type=standard_artifacts.Examples, optional=True)
            for key in _OTHERS
        },
    }
    OUTPUTS: ClassVar[dict[str, Any]] = {
        PREDICTIONS: ChannelParameter(type=Predictions),
        "report": ChannelParameter(type=Report),
    }


class Executor(executor.Executor):
    OPTIONS = BulkPredictOptions

    def operation(self, request: executor.Request, source: executor.Source) -> Predicting:
        others = []
        for key in (key for key in _OTHERS if component.is_connected(key, request.properties)):
            with prefixed(key):
                other = self._read_channel(request, key)
            others.append(OtherTable(other.files, other.upstream.recipe))
        if len(models := request.inputs.get("model") or ()) != 1:
            raise DataError(f"model should hold one artifact, but holds {len(models)}.")
        return Predicting(request.options, source.upstream, find_model(models[0].uri), others)

    def Do(
        self, input_dict: executor.Artifacts, output_dict: executor.Artifacts, exec_properties: Any
    ) -> None:
        predictions, name = output_dict[PREDICTIONS][0], self.OPTIONS.SUBJECT
        with prefixed(name):
            options = component.read_options(self.OPTIONS, exec_properties)
            request = executor.Request(options, input_dict, exec_properties)
            if may_predict := _may_predict(request):
                source = self.source(request)
                operation = self.operation(request, source)
                report = operation.run(self.driver(), source.files, source.splits, predictions.uri)
            else:
                filesystem.make_folder(predictions.uri)
                report = _report_without_predictions(options)
        predictions.set_int_custom_property("predicted", int(may_predict))
        document.write_report(output_dict["report"][0].uri, report, {})
        if may_predict:
            _logger.info("%s: %s.", name, document.summary(report))
        else:
            _logger.warning("%s: the model is not blessed, so nothing is predicted.", name)


def _may_predict(request: executor.Request) -> bool:
    """A channel of blessings that is still empty has not blessed the model."""
    if not component.is_connected("model_blessing", request.properties):
        return True
    blessings = request.inputs.get("model_blessing") or ()
    return bool(blessings) and all(map(model_utils.is_model_blessed, blessings))


def _report_without_predictions(options: BulkPredictOptions) -> dict[str, Any]:
    return document.new_report(
        options.SUBJECT,
        options=options.model_dump(mode="json"),
        rows_in={},
        rows_out={PREDICTIONS: 0},
        dropped={},
        features_in={},
        figures={"blessed": False},
        charts=[],
    )


class Driver(executor.FingerprintDriver):
    """Keeps the step out of the cache while its statuses depend on the time of the run."""

    OPTIONS = BulkPredictOptions
    PROPERTY = "run_fingerprint"

    def fingerprint(self, options: BulkPredictOptions, properties: Mapping[str, Any]) -> str:
        return uuid.uuid4().hex if isinstance(options.max_age, str) and not options.now else ""


class BulkPredictor(component.Component):
    """Predicts from raw rows on Beam, and writes Parquet files with what `Predictor` would return.

    It repeats the steps that the model was trained with. Its outputs are `predictions`, and a
    `report` that counts the statuses. If the recipe has a FilterMapper, this runs that function's
    module, so use only models that you trust.

    Args:
        examples: The channel of raw rows, as TableExampleGen writes them. All its splits and spans
            count as one table.
        model: The channel of a model from `Recipe.export`, or from the configured pipeline.
        model_blessing: The channel of its blessing. If it is not blessed, nothing is predicted.
        others: A channel with the other table of each Joiner, in order. One that gives only labels
            may be left out.
        all_windows: Whether to predict from every row that ends a window, and not only the newest.
        long: Whether to give a forecast as one row for each key, `time` and `target`.
        top_k: Gives a classifier's likeliest classes, as a row for each `rank`.
        max_age: Flags a sequence whose newest window ends longer than this before `now`. It is a
            duration such as `"2h"`, or a number if the times are numbers.
        now: The time that `max_age` counts back from. By default it is the start of this step, or
            the newest time if the times are numbers. It also tells a Regridder which summed steps
            are over.
        allow_empty: Whether to accept that there are no rows, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    @explains_wrong_calls("BulkPredictor")
    def __init__(
        self,
        *,
        examples: BaseChannel,
        model: BaseChannel,
        model_blessing: BaseChannel | None = None,
        others: Sequence[BaseChannel] = (),
        all_windows: bool | RuntimeParameter = False,
        long: bool | RuntimeParameter = False,
        top_k: int | RuntimeParameter | None = None,
        max_age: float | str | RuntimeParameter | None = None,
        now: float | str | datetime.datetime | RuntimeParameter | None = None,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        if not isinstance(others, list | tuple) or len(others) > MAX_JOINS:
            raise OptionError(
                f"BulkPredictor: others should be a list of at most {MAX_JOINS} channels."
            )
        given = [channel for channel in others if channel is not None]
        self._set_up(
            {**locals(), **dict.fromkeys(_OTHERS), **dict(zip(_OTHERS, given, strict=False))}
        )
        if max_age is not None and now is None:  # On Kubeflow, any driver turns the cache off.
            self.driver_class = Driver
