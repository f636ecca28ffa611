"""The base class and spec of our components, and how their options reach the executor."""

import json
import re
import weakref
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pydantic_core
from tfx import types
from tfx.dsl.components.base import base_beam_component
from tfx.orchestration.data_types import RuntimeParameter
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter

from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.options.base import ComponentOptions
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.tfx import s3_plugin
from tfx_sequences._src.tfx.report_artifact import Report

s3_plugin.register()

# Fixed options travel in one JSON property, which every orchestrator passes on unchanged. A
# RuntimeParameter must be a property of its own, named `option_<name>`. If it is the i-th value
# of a dict, the property is named `option_<name>_entry_<i>`.
_OPTIONS, _RUNTIME, _ENTRY = "options", "option_", "_entry_"

# Names the optional channels that were given. An executor cannot otherwise tell a channel that is
# still empty from one that was left out.
_CONNECTED = "connected_channels"

# Properties of a component that runs a user's function: a hash of its code, and the folder on this
# machine in which its modules are looked for first.
CODE_FINGERPRINT, MODULE_FOLDER = "function_fingerprint", "module_folder"

# Matches the stock executors. A Trainer's or a Tuner's function may use `Recipe.dataset`.
_STOCK_READER = re.compile(r"tfx\.components\.(?!trainer\.|tuner\.)")
_packed_channels: weakref.WeakSet[Any] = weakref.WeakSet()


class Spec(types.ComponentSpec):
    """The channels of a component that turns examples into examples and a report.

    It declares no parameters, since which properties there are depends on the options given.
    """

    PARAMETERS: ClassVar[dict[str, Any]] = {}
    INPUTS: ClassVar[dict[str, Any]] = {
        "input_examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema, optional=True),
    }
    OUTPUTS: ClassVar[dict[str, Any]] = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "report": ChannelParameter(type=Report),
    }


def is_connected(channel: str, properties: Mapping[str, Any]) -> bool:
    return channel in (properties.get(_CONNECTED) or "").split()


def read_options(options: Any, properties: Mapping[str, Any]) -> Any:
    """Parses the option model `options` from an executor's properties."""
    values = json.loads(properties[_OPTIONS])
    for key, value in properties.items():
        if key.startswith(_RUNTIME) and value is not None:
            option, is_entry, place = key.removeprefix(_RUNTIME).partition(_ENTRY)
            if is_entry:
                values[option][list(values[option])[int(place)]] = value
            else:
                values[option] = value
    return options.parse(values)


class Component(base_beam_component.BaseBeamComponent):
    """A component that checks its options when constructed, and has a report among its outputs."""

    SPEC_CLASS = Spec

    @property
    def _model(self) -> type[ComponentOptions]:
        return self.EXECUTOR_SPEC.executor_class.OPTIONS

    def _set_up(self, given: Mapping[str, Any], **properties: Any) -> None:
        """Takes the channels and options from a constructor's `locals()`, and more `properties`."""
        inputs = self.SPEC_CLASS.INPUTS
        channels = {key: given[key.removeprefix("input_")] for key in inputs}
        self._connected = [k for k in inputs if inputs[k].optional and channels[k] is not None]
        with prefixed(self._model.SUBJECT):
            for key, parameter in inputs.items():
                _check_channel(key.removeprefix("input_"), channels[key], parameter)
            properties |= self._properties({name: given[name] for name in self._model.model_fields})
        outputs = {key: types.Channel(type=p.type) for key, p in self.SPEC_CLASS.OUTPUTS.items()}
        spec = self.SPEC_CLASS(**channels, **outputs)
        properties[_CONNECTED] = " ".join(self._connected) or None
        # The version is a property because TFX's cache key has only the executor's name.
        spec.exec_properties.update(properties, package_version=package_version())
        super().__init__(spec=spec)
        is_given_packs = channels.get("input_examples") in _packed_channels
        if self._writes_packs(given, is_given_packs):
            _packed_channels.add(self.outputs["examples"])

    def _writes_packs(self, given: Mapping[str, Any], is_given_packs: bool) -> bool:
        """Tells whether the output is known to be packed, from the constructor's arguments."""
        return False

    def add_downstream_node(self, downstream_node: Any) -> None:
        """Refuses a stock reader of packed windows. TFX calls this as it builds a pipeline."""
        examples = self.outputs.get("examples")
        is_read = any(channel is examples for channel in downstream_node.inputs.values())
        reader = downstream_node.executor_spec if is_read and examples in _packed_channels else None
        if _STOCK_READER.match(getattr(reader, "class_path", "")):
            raise OptionError(
                f"{downstream_node.id} cannot read the packed windows of {self.id}, since stock "
                "components need a record for each window. Pass packed=False to SequenceWindower."
            )
        super().add_downstream_node(downstream_node)

    def _check(self, options: Any) -> None:
        """Refuses options that do not go with the `_connected` channels."""

    def _properties(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the options as far as they are known, and encodes them as properties."""
        runtime = {k: v for k, v in given.items() if isinstance(v, RuntimeParameter)}
        fixed = {k: v for k, v in given.items() if k not in runtime}
        defaults = {k: parameter.default for k, parameter in runtime.items()}
        pending = list(runtime)
        for option, entries in fixed.items():
            pairs = entries.items() if isinstance(entries, Mapping) else ()
            # An entry is named by its index, since orchestrators restrict property names.
            for place, (key, entry) in enumerate(pairs):
                if isinstance(entry, RuntimeParameter):
                    fixed[option] = {**fixed[option], key: entry.default}
                    runtime[f"{option}{_ENTRY}{place}"] = entry
                    pending.append(option)
        if any(parameter.default is None for parameter in runtime.values()):
            self._model.check_without({**fixed, **defaults}, pending)
            plain = pydantic_core.to_jsonable_python(fixed, fallback=_from_numpy)
        else:
            checked = self._model.parse({**fixed, **defaults})
            self._check(checked)
            plain = checked.model_dump(mode="json", include=set(fixed), exclude_defaults=True)
        return {_OPTIONS: json.dumps(plain), **{_RUNTIME + k: v for k, v in runtime.items()}}


def _from_numpy(value: object) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise OptionError(f"{value!r} should be given as a plain number, text, list or dict.")
    return value.tolist()


def _check_channel(name: str, channel: Any, parameter: ChannelParameter) -> None:
    if channel is None and parameter.optional:
        return
    if not isinstance(channel, types.BaseChannel) or channel.type_name != parameter.type.TYPE_NAME:
        found = getattr(channel, "type_name", type(channel).__name__)
        outputs = {Report: "report", standard_artifacts.Examples: "examples"}
        output = outputs.get(parameter.type, name.removeprefix("model_"))
        raise OptionError(
            f"{name} should be a channel of {parameter.type.TYPE_NAME}, such as "
            f"component.outputs[{output!r}], not {found}."
        )
