import os
from collections.abc import Mapping
from typing import Any

from tfx.dsl.components.base import executor_spec

from tfx_sequences._src import user_functions
from tfx_sequences._src.operations.filtering import FilterMapping, UserFunction
from tfx_sequences._src.options.filter_map import FilterMapOptions
from tfx_sequences._src.records.layout import Layout
from tfx_sequences._src.tfx import component, executor


class Spec(component.Spec):
    PARAMETERS = component.parameters(FilterMapOptions, "module_source", "function_fingerprint")


class Executor(executor.Executor):
    OPTIONS = FilterMapOptions

    def operation(
        self, options: Any, schema: Layout | None, properties: Mapping[str, Any]
    ) -> FilterMapping:
        packed = properties.get("module_source")
        function = UserFunction.of(options, packed and bytes.fromhex(packed).decode())
        return FilterMapping(options, schema, function)


class FilterMapper(component.Component):
    """Changes and drops examples in one step.

    `fn` is a function's import path; or `module_file` holds a `filter_map_fn`. The function takes
    a dict of `[batch, n]` tensors and returns `(features, keep)`. With `per_example=True` it takes
    a dict of lists, and returns a dict or None. What it returns replaces the example. Editing the
    function's file invalidates the cache. docs/filter-mapper.md has the details.
    """

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
    _OPTIONS_CLASS = FilterMapOptions

    def _properties(self, given: Mapping[str, Any]) -> dict[str, Any]:
        path, file = given.get("fn"), given.get("module_file")
        if isinstance(path, str):
            properties = super()._properties(given)
            return {**properties, "function_fingerprint": user_functions.fingerprint(path)}
        if not isinstance(file, str | os.PathLike):
            return super()._properties(given)
        # The text itself travels, so no pod or worker needs the file. As hex, no orchestrator
        # takes a part of it for a placeholder.
        properties = super()._properties({**given, "module_file": os.path.basename(file)})
        source = UserFunction.of(FilterMapOptions(module_file=os.fspath(file))).source or ""
        return {**properties, "module_source": source.encode().hex()}
