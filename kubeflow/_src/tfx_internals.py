"""The two places where compiling has to reach inside TFX, which offers no other way.

`tests/project/test_borrowed_internals.py` fails when TFX changes either.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tfx import types
from tfx.orchestration.kubeflow.v2 import compiler_utils

SchemaOf = Callable[[type[types.Artifact]], Any]

_replacing = threading.Lock()


def pip_dependencies(node: Any) -> list[Any]:
    """What TFX would install before a node runs. Only this says which parameters name modules."""
    return list(getattr(node, "_pip_dependencies", ()))  # An Importer or a Resolver has none.


@contextlib.contextmanager
def custom_artifact_schemas(schema_of: SchemaOf) -> Iterator[None]:
    """Has TFX's builders ask `schema_of` about each artifact type that is not TFX's own.

    TFX refuses such a type if it has properties, or a name without a namespace. It gets every
    schema from one function of a module, which no argument or subclass of a builder can replace.
    """
    with _replacing:
        stock_schema_of = compiler_utils.get_artifact_schema

        def schema(artifact_type: type[types.Artifact]) -> Any:
            is_stock = f"tfx.{artifact_type.__qualname__}" in compiler_utils.TITLE_TO_CLASS_PATH
            return stock_schema_of(artifact_type) if is_stock else schema_of(artifact_type)

        compiler_utils.get_artifact_schema = schema
        try:
            yield
        finally:
            compiler_utils.get_artifact_schema = stock_schema_of
