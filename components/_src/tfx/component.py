"""The base class and spec of our components, and how their options reach the executor."""

import json
import typing
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pydantic_core
from tfx import types
from tfx.dsl.components.base import base_beam_component
from tfx.orchestration.data_types import RuntimeParameter
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from tfx_sequences._src.errors import OptionError, prefixed
from tfx_sequences._src.options.base import ComponentOptions, Options
from tfx_sequences._src.package_code import package_version
from tfx_sequences._src.tfx import s3_plugin
from tfx_sequences._src.tfx.report_artifact import Report

s3_plugin.register()

# Fixed options travel in one JSON property, which every orchestrator passes on unchanged. A
# RuntimeParameter must be a property of its own, named `option_<name>`. If it is the i-th value
# of a dict, the property is named `option_<name>_entry_<i>`.
_OPTIONS, _RUNTIME, _ENTRY = "options", "option_", "_entry_"

# Properties of a component that runs a user's function: a hash of its code, and the folder on this
# machine in which its modules are looked for first.
CODE_FINGERPRINT, MODULE_FOLDER = "function_fingerprint", "module_folder"


class Spec(types.ComponentSpec):
    """The channels of a component that turns examples into examples and a report."""

    PARAMETERS: ClassVar[dict[str, Any]] = {}
    INPUTS: ClassVar[dict[str, Any]] = {
        "input_examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema, optional=True),
    }
    OUTPUTS: ClassVar[dict[str, Any]] = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "report": ChannelParameter(type=Report),
    }


def parameters(options: type[Options], *more: str) -> dict[str, ExecutionParameter]:
    """Declares the execution properties that carry `options`, and those named in `more`."""
    runtime = [_RUNTIME + name for name in options.model_fields]
    names = [_OPTIONS, "package_version", *runtime, *more]
    return {name: ExecutionParameter(type=typing.Any, optional=True) for name in names}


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
    """A component that checks its options when constructed, and outputs examples and a report."""

    _OPTIONS_CLASS: ClassVar[type[ComponentOptions]]

    def _set_up(self, given: Mapping[str, Any], **arguments: Any) -> None:
        """Takes the options from a constructor's `locals()`, and the spec's other `arguments`."""
        with prefixed(self._OPTIONS_CLASS.SUBJECT):
            for key, parameter in self.SPEC_CLASS.INPUTS.items():
                _check_channel(key.removeprefix("input_"), arguments[key], parameter)
            options = {name: given[name] for name in self._OPTIONS_CLASS.model_fields}
            properties = self._properties(options)
        # A spec declares its parameters in advance, which it cannot do for the entries of a dict.
        entries = {name: properties.pop(name) for name in list(properties) if _ENTRY in name}
        spec = self.SPEC_CLASS(
            **arguments,
            **properties,
            package_version=package_version(),  # TFX's cache key has only the executor's name.
            examples=types.Channel(type=standard_artifacts.Examples),
            report=types.Channel(type=Report),
        )
        spec.exec_properties.update(entries)
        super().__init__(spec=spec)

    def _check(self, options: Any) -> None:
        """Refuses options that do not go with the component's channels."""

    def _properties(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Checks the options as far as they are known, and encodes them as properties."""
        runtime = {k: v for k, v in given.items() if isinstance(v, RuntimeParameter)}
        fixed = {k: v for k, v in given.items() if k not in runtime}
        defaults = {k: parameter.default for k, parameter in runtime.items()}
        pending = [k for k in runtime if k in self._OPTIONS_CLASS.model_fields]
        lacks_default = None in defaults.values()
        for option, entries in fixed.items():
            if inside := _parameters_inside(entries):
                fixed[option] = {**entries, **{key: p.default for key, p in inside.items()}}
                runtime.update({_entry_name(option, list(entries), k): inside[k] for k in inside})
                pending.append(option)
                lacks_default |= any(parameter.default is None for parameter in inside.values())
        if lacks_default:
            self._OPTIONS_CLASS.check_without({**fixed, **defaults}, pending)
            plain = pydantic_core.to_jsonable_python(fixed, fallback=_from_numpy)
        else:
            checked = self._OPTIONS_CLASS.parse({**fixed, **defaults})
            self._check(checked)
            plain = checked.model_dump(mode="json", include=set(fixed), exclude_defaults=True)
        return {_OPTIONS: json.dumps(plain), **{_RUNTIME + k: v for k, v in runtime.items()}}


def _parameters_inside(value: object) -> dict[Any, RuntimeParameter]:
    entries = value.items() if isinstance(value, Mapping) else ()
    return {key: entry for key, entry in entries if isinstance(entry, RuntimeParameter)}


def _entry_name(option: str, keys: list[Any], key: Any) -> str:
    """Names a dict's entry by its index, since orchestrators restrict property names."""
    return f"{option}{_ENTRY}{keys.index(key)}"


def _from_numpy(value: object) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        raise OptionError(f"{value!r} should be given as a plain number, text, list or dict.")
    return value.tolist()


def _check_channel(name: str, channel: Any, parameter: ChannelParameter) -> None:
    if channel is None and parameter.optional:
        return
    if not isinstance(channel, types.BaseChannel) or channel.type_name != parameter.type.TYPE_NAME:
        found = getattr(channel, "type_name", type(channel).__name__)
        output = "report" if parameter.type is Report else name
        raise OptionError(
            f"{name} should be a channel of {parameter.type.TYPE_NAME}, such as "
            f"component.outputs[{output!r}], not {found}."
        )
