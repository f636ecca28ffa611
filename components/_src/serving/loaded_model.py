"""Finds an exported SavedModel, loads it and calls it."""

import contextlib
import math
import os
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.columnar.encoding import encode
from tfx_sequences._src.columnar.tensors import DTYPES, strings, to_tensor
from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import checksums, filesystem, object_store
from tfx_sequences._src.io.globs import MISREAD
from tfx_sequences._src.recipe.stored import argument_name, read_recipe

_WINDOWS_AT_ONCE = 4096
_OUTPUT_VALUES_AT_ONCE = 1 << 24

Outputs = Mapping[str, np.ndarray]


def find_model(path: str) -> str:
    """Returns this folder if it holds a model, or else its version with the highest number."""
    if found := model_in(path):
        return found
    if not (versions := version_folders(path)):
        raise DataError(f"{path} holds no SavedModel, and no numbered versions of one.")
    if not (found := model_in(versions[0])):
        raise DataError(
            f"{versions[0]} is the newest version, but holds no SavedModel. Wait until it is "
            "written, or pass an older version's folder."
        )
    return found


def model_in(folder: str) -> str | None:
    """Finds the model in a folder, or one level down as in a Trainer's artifact."""
    return next(filter(holds_model, [folder, os.path.join(folder, "Format-Serving")]), None)


def version_folders(path: str) -> list[str]:
    """Lists the subfolders whose name is a number, the highest first."""
    numbers = [entry.name for entry in filesystem.entries(path) if entry.name.isdecimal()]
    return [os.path.join(path, name) for name in sorted(numbers, key=int, reverse=True)]


def holds_model(path: str) -> bool:
    return any(filesystem.exists(f"{path}/saved_model.{end}") for end in ("pb", "pbtxt"))


class DamagedModel(DataError):
    """A file of a SavedModel is cut off, changed or missing."""


class LoadedModel:
    """Calls the SavedModel in a folder, as its signature `serving_default` would be called."""

    def __init__(self, folder: str) -> None:
        path = object_store.for_reading(folder)
        if filesystem.is_local(path) and MISREAD.search(target := os.path.abspath(path)):
            self._links = tempfile.TemporaryDirectory()  # The graph may read its assets later.
            os.symlink(target, path := os.path.join(self._links.name, "model"))
        self._model = _load(path, folder)
        if "serving_default" not in self._model.signatures:
            raise DataError(f"{folder} has no signature serving_default.")
        self._signature = self._model.signatures["serving_default"]
        tensors = self._model.signatures.get("tensors")
        self._tensors = tensors.structured_input_signature[1] if tensors else {}
        self._inputs: Sequence[str] = ()
        with contextlib.suppress(DataError):  # `serving_default` can be called without a recipe.
            if tensors and (recipe := read_recipe(folder)):
                self._inputs = recipe.model_inputs

    def input_kind(self, feature: str) -> str | None:
        """Returns the type in which the model takes a feature, if its signatures say so."""
        spec = self._tensors.get(argument_name(feature))
        return next((kind for kind, dtype in DTYPES.items() if spec and spec.dtype == dtype), None)

    def predict(self, windows: Table, reduce: Callable[[Outputs], Outputs] = dict) -> Outputs:
        """Returns each of the model's outputs by name, with a row for each raw window.

        Args:
            reduce: Is applied to each batch's outputs, so that very wide ones are not all held.
        """
        specs = sorted(self._signature.structured_outputs.items())
        if not windows.rows:
            empty = {
                n: np.zeros([0, *_sizes(s.shape)[1:]], s.dtype.as_numpy_dtype) for n, s in specs
            }
            return reduce(empty)
        values = sum(math.prod(_sizes(spec.shape)) for _, spec in specs)
        size = min(_WINDOWS_AT_ONCE, _OUTPUT_VALUES_AT_ONCE // values + 1)
        if windows.rows <= size:
            return reduce(self._call_model(windows))
        batches = np.split(np.arange(windows.rows), range(size, windows.rows, size))
        parts = [reduce(self._call_model(windows.take(rows))) for rows in batches]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def constant(self, output: str) -> Sequence[Any]:
        """Returns an output that is the same for any window, or nothing if there is none."""
        if output not in self._signature.structured_outputs or not self._tensors:
            return ()
        return self._call_on_zeros()[output].numpy()[0]

    def warm_up(self) -> None:
        """Makes the first call, which is slow, and finds out whether the graph can run here."""
        try:
            if self._tensors:
                self._call_on_zeros()
        except tf.errors.OpError as error:  # A sound model may refuse zeros.
            if "OpKernel" in error.message:
                reason = error.message.splitlines()[0][:200]
                raise DataError(f"this machine cannot run the model ({reason}).") from None

    def _call_on_zeros(self) -> Mapping[str, tf.Tensor]:
        blank = {n: tf.zeros([1, *spec.shape[1:]], spec.dtype) for n, spec in self._tensors.items()}
        return self._model.signatures["tensors"](**blank)

    def _call_model(self, windows: Table) -> dict[str, np.ndarray]:
        try:
            if tensors := self._as_tensors(windows):
                outputs = self._model.signatures["tensors"](**tensors)
            else:
                (argument,) = self._signature.structured_input_signature[1]
                outputs = self._signature(**{argument: strings(encode(windows))})
        except tf.errors.InvalidArgumentError as error:
            reason = re.findall(r".*(?:eature|Key).*", error.message)
            said = " ".join(reason[-1:]).replace("Name: <unknown>, ", "")
            raise DataError(f"the windows do not fit the model: {said}") from None
        return {name: outputs[name].numpy() for name in sorted(outputs)}

    def _as_tensors(self, windows: Table) -> dict[str, tf.Tensor]:
        """Returns the arguments of the signature `tensors`, or none unless the windows fit it.

        `Recipe.export` makes that the same graph as `serving_default`, without the parsing.
        """
        tensors = {}
        for name in self._inputs:
            column, spec = windows[name], self._tensors.get(argument_name(name))
            if not (spec and column.kind == self.input_kind(name)):
                return {}
            if not column.width or spec.shape[1:] != [column.width]:
                return {}
            tensors[argument_name(name)] = to_tensor(column, column.kind, dense=True)
        return tensors


def _load(path: str, name: str) -> Any:
    try:
        if checksums.has_its_assets(path):
            return tf.saved_model.load(path)
        problem = "its assets are not those that were exported"
    except Exception as error:  # Which kind it is depends on the file, and on where that ends.
        problem = f"{type(error).__name__}: {error}".splitlines()[0][:300]
    raise DamagedModel(
        f"the model in {name} cannot be loaded, so a file of it may be cut off or missing "
        f"({problem}). Copy or export it again; `tfx-sequences run` pushes its model again."
    )


def _sizes(shape: tf.TensorShape) -> list[int]:
    return [size or 1 for size in shape.as_list()] if shape.rank else []
