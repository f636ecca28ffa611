"""Keeps the newest sound version of a model loaded, while others are pushed beside it."""

import gc
import logging
import os
from typing import NamedTuple

import pyarrow as pa

from tfx_sequences._src.errors import DataError, Error
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.serving.loaded_model import model_in, version_folders
from tfx_sequences._src.serving.served_model import ServedModel

_State = list[tuple[str, str | None]]

_logger = logging.getLogger("tfx_sequences")


class Version(NamedTuple):
    """A loaded model, and the state that its files had."""

    folder: str
    state: _State
    model: ServedModel

    @property
    def name(self) -> str:
        return os.path.basename(self.folder.rstrip("/"))


class NewestModel:
    """Follows a folder of numbered versions, or one model's own folder.

    Attributes:
        current: `refresh` replaces it in one step, so a thread that holds the old one can finish.
    """

    current: Version

    def __init__(self, path: str) -> None:
        self._path = path
        self._refused: dict[str, _State] = {}
        if not self.refresh():
            raise DataError(
                f"{path} holds no sound model."
                if self._refused
                else f"{path} holds no SavedModel, and no numbered versions of one."
            )

    def refresh(self) -> bool:
        """Takes up the highest version that loads, and tells whether that is a new one.

        A version that is damaged, or still being copied, is tried again once its files change.
        """
        folders = [self._path] if model_in(self._path) else version_folders(self._path)
        self._refused = {name: state for name, state in self._refused.items() if name in folders}
        current = getattr(self, "current", None)
        for folder in folders:
            if not (state := _state_of(folder)):  # Some stores keep a folder that was emptied.
                continue
            is_current = current is not None and folder == current.folder
            if current and is_current and state == current.state:
                return False
            if self._refused.get(folder) != state and self._try(folder, state):
                return True
            if is_current:  # It was sound when it was loaded, so an older one is no better.
                return False
        return False

    def _try(self, folder: str, state: _State) -> bool:
        if not (model := _loaded(folder)):
            self._refused[folder] = state
            release_memory()
            return False
        if _state_of(folder) != state:  # It is still being written.
            return False
        self.current = Version(folder, state, model)
        return True


def _loaded(folder: str) -> ServedModel | None:
    try:
        model = ServedModel.load(folder)
        model.warm_up()
    except Exception as error:  # Damage, or a filter's module, can raise anything.
        reason = str(error) if isinstance(error, Error) else repr(error)
        _logger.warning("%s could not be loaded: %s", folder, reason)
        return None
    return model


def release_memory() -> None:
    """Frees the models that nothing holds any more, and gives their memory back to the system."""
    gc.collect()
    pa.system_memory_pool().release_unused()


def _state_of(folder: str) -> _State:
    return [(path, filesystem.state(path)) for path in filesystem.files_under(folder)]
