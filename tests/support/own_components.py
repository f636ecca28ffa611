"""Components of a user's, with every kind of parameter and property that KFP mangles."""

import json
import os
import signal
from pathlib import Path

from tfx import types
from tfx import v1 as tfx
from tfx.dsl.component.experimental.annotations import InputArtifact, OutputArtifact, Parameter
from tfx.types import artifact

component = tfx.dsl.components.component


class Notes(types.Artifact):
    TYPE_NAME = "Notes"
    PROPERTIES = {"pages": artifact.Property(type=artifact.PropertyType.INT)}  # noqa: RUF012


@component
def write(
    notes: OutputArtifact[Notes],
    flag: Parameter[bool],
    names: Parameter[list[str]],
    large: Parameter[int],
    note: Parameter[str] = "",
) -> tfx.dsl.components.OutputDict(count=int):
    notes.pages = 3
    notes.set_json_value_custom_property("seen", {"given": repr([flag, names, large, note])})
    return {"count": len(names)}


@component
def read(
    notes: InputArtifact[Notes], copy: OutputArtifact[Notes], count: Parameter[int], value: int
):
    seen = dict(notes.get_json_value_custom_property("seen"))
    Path(copy.uri, "seen.json").write_text(json.dumps([notes.pages, seen, repr(count), value]))


@component
def farewell(status: Parameter[str], count: Parameter[int]):
    print(status, count)


@component
def crash_once(notes: OutputArtifact[Notes], marker: Parameter[str]):
    if not Path(marker).exists():
        Path(marker).touch()
        Path(notes.uri, "half").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    Path(notes.uri, "whole").touch()
