"""FilterMapper's options."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from tfx_sequences._src.errors import OptionError
from tfx_sequences._src.options.base import ComponentOptions, Name


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class MapOptions(ComponentOptions):
    """The options that FilterMapper shares with `beam.FilterMap`, which is given a callable."""

    SUBJECT = "FilterMapper"

    per_example: bool = False


class FilterMapOptions(MapOptions):
    """FilterMapper's options, which also say where the function is defined."""

    fn: Name | None = None
    module_file: Annotated[Name | None, BeforeValidator(_path)] = None

    @model_validator(mode="after")
    def _one_function(self) -> "FilterMapOptions":
        if (self.fn is None) == (self.module_file is None):
            raise OptionError("pass either fn or module_file.")
        return self
