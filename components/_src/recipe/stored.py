"""`recipe.json`, as it lies in an Examples folder and in an exported model."""

import json
import os
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.formats import versions
from tfx_sequences._src.formats.recipe_v1 import upgraded
from tfx_sequences._src.io import commits, filesystem
from tfx_sequences._src.options.base import Options
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.recipe.code import Code
from tfx_sequences._src.recipe.roles import Part, Role, part_by_name

FILE_NAME = "recipe.json"
_SEEN = {"low", "high", "most_missing", "blurred"}
MODEL_FOLDER = "assets.extra"  # Where a SavedModel may keep files that its graph does not use.


class Feature(Options):
    """One feature of the examples.

    Attributes:
        type: `"int"`, `"float"` or `"text"`; None if it never has a value.
        width: its values in each example that has any; None if that varies.
        optional: whether an example may lack it.
        has_nan: whether any of its values is NaN.
        future_of: the feature whose values over the horizon it holds, if it holds any.
        low, high: its least and greatest finite number in the training split.
        most_missing: the most NaNs that one example has there. None if that was not recorded.
        blurred: one of its integers, if rounding to float32 would show in how they change.
    """

    role: Role
    type: str | None
    width: int | None
    optional: bool = False
    has_nan: bool = False
    future_of: str | None = None
    low: float | None = None
    high: float | None = None
    most_missing: int | None = None
    blurred: int | None = None

    @property
    def part(self) -> Part:
        return Part(self.role, self.future_of)

    @property
    def is_dense(self) -> bool:
        return self.width is not None and not self.optional

    def playing(self, part: Part) -> "Feature":
        return self.model_copy(update=part._asdict())


class Step(Options):
    """What one component did.

    Attributes:
        options: those that differ from their defaults.
        inputs: the features that it was given.
        learnt: what it took from the data, and a repeat on other rows must not take anew.
    """

    component: str
    options: dict[str, Any]
    inputs: dict[str, Feature]
    learnt: dict[str, Any] = Field(default_factory=dict)
    code: Code | None = None


class StoredRecipe(Options):
    """The steps so far, and the features that came out of the last.

    Attributes:
        package_version: the release that wrote it, with a hash of that release's code.
        model_inputs: in an exported model, the features of a raw window that it reads.
        model_answers: there, the features that it predicts, in the order of its output.
        classes: there, the class of each of a classifier's output columns.
    """

    format_version: Literal[2] = 2
    package_version: str | None = None
    steps: tuple[Step, ...] = ()
    features: dict[str, Feature] = Field(default_factory=dict)
    model_inputs: tuple[str, ...] = ()
    model_answers: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _of_any_version(cls, values: Any) -> Any:
        return upgraded(values)

    def last(self, component: str) -> Step | None:
        return next((s for s in reversed(self.steps) if s.component == component), None)

    @property
    def window_options(self) -> WindowOptions | None:
        step = self.last(WindowOptions.SUBJECT)
        return WindowOptions.parse(step.options) if step else None

    @property
    def detected_as_text(self) -> set[str]:
        """The columns that TableExampleGen has read as text without being told to."""
        if not (step := self.last("TableExampleGen")):
            return set()
        texts = {name for name, kind in step.learnt.get("types", {}).items() if kind == "text"}
        return texts - step.options.get("column_types", {}).keys()

    def with_role(self, role: Role) -> list[str]:
        return [name for name, feature in self.features.items() if feature.role == role]

    def describe(
        self,
        layout: Schema,
        parts: Mapping[str, Part],
        seen: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> dict[str, Feature]:
        """The features of `layout`, with these parts, or else with those that they have here.

        Those that have a part come in its order, which is the order of a model's channels.

        Args:
            seen: by feature, the fields that describe its values. By default they stay as here.
        """
        if seen is None:
            seen = {name: f.model_dump(include=_SEEN) for name, f in self.features.items()}
        known = {**{name: feature.part for name, feature in self.features.items()}, **parts}
        kept = [name for name in self.features if name not in parts]
        order = dict.fromkeys([*kept, *parts, *sorted(layout.features)])
        features = {}
        for name in (name for name in order if name in layout.features):
            found, part = layout.features[name], known.get(name) or part_by_name(name)
            features[name] = Feature(
                role=part.role,
                future_of=part.future_of,
                type=found.kind,
                width=None if found.varies else found.width,
                optional=found.required is False or found.present < layout.rows,
                has_nan=found.has_nan,
                **seen.get(name, {}),
            )
        return features

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": versions.RECIPE.version, **self.model_dump(exclude_defaults=True)}

    def write(self, folder: str) -> None:
        filesystem.make_folder(folder)
        filesystem.write(os.path.join(folder, FILE_NAME), json.dumps(self.to_dict(), indent=1))


def read_recipe(folder: str) -> StoredRecipe | None:
    """The recipe of an Examples folder, its report or an exported model, if it has one."""
    paths = (commits.find_file(os.path.join(folder, at), FILE_NAME) for at in ("", MODEL_FOLDER))
    path = next(filter(None, paths), None)
    if path is None:
        return None
    with prefixed(path):
        content = filesystem.read(path)
        try:
            values = json.loads(content)
        except (ValueError, RecursionError):
            raise DataError("it is damaged. Write the examples or the model anew.") from None
        versions.RECIPE.check(values, "it")
        try:
            return StoredRecipe.parse(values)
        except OptionError as error:
            raise DataError(f"it is no recipe: {error}") from None
