"""The FilterMapper component and its executor."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from tfx.dsl.components.base import executor_spec
from tfx.types import BaseChannel

from tfx_sequences._src.options.base import MAX_RECORD_BYTES
from tfx_sequences._src.options.filter_map import FilterMapOptions
from tfx_sequences._src.options.signatures import RuntimeParameter, explains_wrong_calls
from tfx_sequences._src.tfx import component, executor
from tfx_sequences._src.transforms.filter import FilterMapping, UserFunction
from tfx_sequences._src.user_code import user_functions

_SOURCE = "module_source"


def _function(options: FilterMapOptions, properties: Mapping[str, Any]) -> UserFunction:
    user_functions.use_folder(properties.get(component.MODULE_FOLDER))
    packed = properties.get(_SOURCE)
    return UserFunction.of(options, packed and bytes.fromhex(packed).decode())


class Executor(executor.Executor):
    OPTIONS = FilterMapOptions

    def operation(self, request: executor.Request, source: executor.Source) -> FilterMapping:
        function = _function(request.options, request.properties)
        return FilterMapping(request.options, source.schema, function, source.upstream)


class Driver(executor.FingerprintDriver):
    """Puts the function's code, as it is when the step runs, into the cache key."""

    OPTIONS = FilterMapOptions
    PROPERTY = component.CODE_FINGERPRINT

    def fingerprint(self, options: FilterMapOptions, properties: Mapping[str, Any]) -> str:
        return _function(options, properties).code.cache_key()


class FilterMapper(component.Component):
    """Changes and drops examples in one step, with a function of yours.

    The function takes a dict of `[batch, n]` tensors and returns `(features, keep)`. With
    `per_example=True` it takes a dict of lists, and returns a dict or None. What it returns
    replaces the example. Editing its module, or one of yours that it imports, invalidates the
    cache.

    Args:
        examples: The channel of Examples to read.
        schema: A channel of a Schema, which keeps types and widths the same from span to span.
        fn: The function's import path. Beam's workers must be able to import it.
        module_file: In place of `fn`, a file that defines `filter_map_fn`. Its text travels with
            the pipeline, so workers need only the modules that it imports.
        per_example: Whether to call the function on each example, in plain Python. This is much
            slower.
        allow_empty: Whether to accept an empty output split, which is otherwise an error.
        max_record_bytes: The size above which a record or table row is refused, without being read
            whole.
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    DRIVER_CLASS = Driver

    @explains_wrong_calls("FilterMapper")
    def __init__(
        self,
        *,
        examples: BaseChannel,
        schema: BaseChannel | None = None,
        fn: str | RuntimeParameter | None = None,
        module_file: str | os.PathLike[str] | RuntimeParameter | None = None,
        per_example: bool | RuntimeParameter = False,
        allow_empty: bool | RuntimeParameter = False,
        max_record_bytes: int | RuntimeParameter = MAX_RECORD_BYTES,
    ) -> None:
        self._set_up(locals())

    def _properties(self, given: Mapping[str, Any]) -> dict[str, Any]:
        path, file = given.get("fn"), given.get("module_file")
        if isinstance(path, str):
            properties = super()._properties(given)
            function = UserFunction.of(FilterMapOptions(fn=path))
        elif isinstance(file, str | os.PathLike):
            properties = super()._properties({**given, "module_file": os.path.basename(file)})
            function = UserFunction.of(FilterMapOptions(module_file=os.fspath(file)))
            # The text itself travels, so no pod or worker needs the file. As hex, no orchestrator
            # takes a part of it for a placeholder.
            properties[_SOURCE] = (function.code.source or "").encode().hex()
        else:
            return super()._properties(given)
        properties[component.CODE_FINGERPRINT] = function.code.cache_key()
        properties[component.MODULE_FOLDER] = function.folder
        return properties
