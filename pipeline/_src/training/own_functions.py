"""Wrappers that Transform and Trainer call for a config's own `preprocessing_fn` and `run_fn`.

Given only an import path, TFX would take whichever module of that name the process has, such as
another config's, with the modules that it imported before they were edited.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from tfx_sequences._src.user_code import user_functions

OWN_FUNCTION = "own_function"  # In `custom_config`: its import path, and the config's folder.


def preprocessing_fn(inputs: Mapping[str, Any], custom_config: Mapping[str, Any]) -> Any:
    function, others = _unpacked(custom_config)
    if "custom_config" in inspect.signature(function).parameters:
        return function(inputs, custom_config=others)
    return function(inputs)


def run_fn(fn_args: Any) -> None:
    function, fn_args.custom_config = _unpacked(fn_args.custom_config)
    function(fn_args)


def _unpacked(custom_config: Mapping[str, Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Imports the user's function, and returns it with the rest of `custom_config`."""
    others = dict(custom_config)
    path, folder = others.pop(OWN_FUNCTION)
    user_functions.use_folder(folder)
    user_functions.code_at(path)
    return user_functions.import_function(path), others
