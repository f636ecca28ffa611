"""The contents of `recipe.json`: the steps, and the role that each feature has for a model."""

import functools
import hashlib
import json
import keyword
import os
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import Field, model_validator

from tfx_sequences._src.columnar.schema import Schema
from tfx_sequences._src.columnar.vocabulary import Vocabulary
from tfx_sequences._src.errors import DataError, OptionError, prefixed
from tfx_sequences._src.formats import versions
from tfx_sequences._src.formats.recipe_v1 import upgraded
from tfx_sequences._src.io import commits, filesystem
from tfx_sequences._src.options.base import Options
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import END, FUTURE, START, WindowOptions

Role = Literal[
    "key",  # Names the sequence.
    "time",  # Says where in its sequence an example lies.
    "history",  # An input with values for each history row.
    "known",  # An input with values for each row of the horizon.
    "static",  # Any other input.
    "answer",  # What the model predicts: a label, or a target's values over the horizon.
    "weight",  # How much an example counts in training.
    "statistic",  # A centre or a scale that normalising added.
    "ignored",
]
INPUT_ROLES: tuple[Role, ...] = ("history", "known", "static")


class FeatureRole(NamedTuple):
    """A feature's role.

    Attributes:
        future_of: the feature whose values over the horizon it holds, if it holds any.
        vocabulary: the name of its vocabulary, if it is categorical.
    """

    role: Role
    future_of: str | None = None
    vocabulary: str | None = None


def role_by_name(name: str) -> FeatureRole:
    """Guesses the role of a feature that no step has described, as in windows made elsewhere."""
    if name.startswith(FUTURE):
        return FeatureRole("answer", name.removeprefix(FUTURE))
    return FeatureRole("time" if name in (START, END) else "static")


class Code(Options):
    """The code of a user's function, for repeating it and for noticing that it was edited.

    Attributes:
        source: the text of the module that holds it, if that has one.
        fingerprint: for a function at an import path, a hash of the files that name and define it.
        modules: the texts of the user's other modules that it imports, directly or not, by paths
            such as `"prep/units.py"`.
    """

    source: str | None = None
    fingerprint: str | None = None
    modules: dict[str, str] = Field(default_factory=dict)

    def is_like(self, other: "Code") -> bool:
        """Tells whether both are the same code. Version 1 of a recipe has no `modules`."""
        alike = self.modules == other.modules or not (self.modules and other.modules)
        return alike and (self.source, self.fingerprint) == (other.source, other.fingerprint)

    def cache_key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


FILE_NAME = "recipe.json"
_STATISTICS = {"low", "high", "most_missing", "has_constant", "blurred"}  # From training.
MODEL_FOLDER = "assets.extra"  # Where a SavedModel may keep files that its graph does not use.


class Feature(Options):
    """Describes one feature of the examples.

    Attributes:
        type: `"int"`, `"float"` or `"text"`; None if it never has a value.
        width: its values in each example that has any; None if that varies.
        optional: whether an example may lack it.
        has_nan: whether any of its values is NaN.
        future_of: the feature whose values over the horizon it holds, if it holds any.
        vocabulary: the name of its vocabulary, if it is categorical. That is its column's name.
        low, high: its minimum and maximum finite value in the training split.
        most_missing: the most NaNs or empty texts that one example has there, if recorded.
        has_constant: whether all its values are equal in some example there. None likewise.
        blurred: one of its integers, if float32 is too coarse for their changes.
    """

    role: Role
    type: str | None
    width: int | None
    optional: bool = False
    has_nan: bool = False
    future_of: str | None = None
    vocabulary: str | None = None
    low: float | None = None
    high: float | None = None
    most_missing: int | None = None
    has_constant: bool | None = None
    blurred: int | None = None

    @property
    def feature_role(self) -> FeatureRole:
        return FeatureRole(self.role, self.future_of, self.vocabulary)

    @property
    def is_padded_with_0(self) -> bool:
        """Whether padding would be the integer 0, which only the mask tells from a real value."""
        return self.role == "history" and self.type == "int"

    @property
    def is_dense(self) -> bool:
        return self.width is not None and not self.optional


class Step(Options):
    """Records what one component did.

    Attributes:
        options: those that differ from their defaults.
        inputs: the features that it was given.
        learnt: what it fitted on the data, which is reused when it is repeated on other rows.
        other: for a Joiner, the recipe of its other table.
    """

    component: str
    options: dict[str, Any]
    inputs: dict[str, Feature]
    learnt: dict[str, Any] = Field(default_factory=dict)
    code: Code | None = None
    other: "StoredRecipe | None" = None


class StoredRecipe(Options):
    """The steps that made the examples, and the features that the last step wrote.

    Attributes:
        package_version: the release that wrote it, with a hash of that release's code.
        vocabularies: those of the categorical features, as `Vocabulary.stored` gives them.
        model_inputs: in an exported model, the features of a raw window that it reads.
        model_answers: in an exported model, the features that it predicts, in output order.
        classes: in an exported classifier, the class of each output column.
    """

    format_version: Literal[2] = 2
    package_version: str | None = None
    steps: tuple[Step, ...] = ()
    features: dict[str, Feature] = Field(default_factory=dict)
    vocabularies: dict[str, str] = Field(default_factory=dict)
    model_inputs: tuple[str, ...] = ()
    model_answers: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _of_any_version(cls, values: Any) -> Any:
        return upgraded(values)

    def last(self, component: str) -> Step | None:
        """Returns the last step of this component, if there is one."""
        return next((s for s in reversed(self.steps) if s.component == component), None)

    @property
    def window_options(self) -> WindowOptions | None:
        step = self.last(WindowOptions.SUBJECT)
        return WindowOptions.parse(step.options) if step else None

    @property
    def detected_as_text(self) -> set[str]:
        """The columns that TableExampleGen inferred to be text, without a declared type."""
        joined = {name for s in self.steps if s.other for name in s.other.detected_as_text}
        if not (step := self.last("TableExampleGen")):
            return joined
        types = step.learnt.get("types", {})
        texts = {name for name, kind in types.items() if kind == "text"}
        return (texts - step.options.get("column_types", {}).keys()) | (joined - types.keys())

    @property
    def class_counts(self) -> dict[str, dict[str, int]]:
        """Each class's training examples `before` and `after` resampling, if there was any."""
        step = self.last(ResampleOptions.SUBJECT)
        by_split = step.learnt["classes"] if step else {}
        trained_on = [split for split in by_split if split not in ("eval", "test")]
        return dict(by_split.get("train") or (by_split[trained_on[0]] if trained_on else {}))

    def vocabulary(self, name: str) -> Vocabulary:
        return _read_vocabulary(self.vocabularies[name])

    def with_categories(self, vocabularies: Mapping[str, Vocabulary]) -> "StoredRecipe":
        """Returns a copy in which these features are categorical too."""
        features = {
            name: feature.model_copy(update={"vocabulary": name} if name in vocabularies else {})
            for name, feature in self.features.items()
        }
        stored = {**self.vocabularies, **{n: one.stored() for n, one in vocabularies.items()}}
        return self.model_copy(update={"features": features, "vocabularies": stored})

    def with_role(self, role: Role) -> list[str]:
        return [name for name, feature in self.features.items() if feature.role == role]

    def with_roles(self, roles: Mapping[str, Role]) -> "StoredRecipe":
        """Returns a copy in which these features have other roles."""
        return self.model_copy(update={"features": assign_roles(self.features, roles)})

    def describe(
        self,
        schema: Schema,
        roles: Mapping[str, FeatureRole],
        statistics: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> dict[str, Feature]:
        """Describes the features of a step's output. The order is that of a model's channels.

        Args:
            schema: the features to describe.
            roles: the roles that the step assigns. Other features keep those of this recipe.
            statistics: each feature's training statistics, by default those of this recipe.
        """
        if statistics is None:
            statistics = {n: f.model_dump(include=_STATISTICS) for n, f in self.features.items()}
        known = {**{name: feature.feature_role for name, feature in self.features.items()}, **roles}
        kept = [name for name in self.features if name not in roles]
        order = dict.fromkeys([*kept, *roles, *sorted(schema.features)])
        features = {}
        for name in (name for name in order if name in schema.features):
            found, role = schema.features[name], known.get(name) or role_by_name(name)
            features[name] = Feature(
                **role._asdict(),
                type=found.kind,
                width=None if found.varies else found.width,
                optional=found.required is False or found.present < schema.rows,
                has_nan=found.has_nan,
                **statistics.get(name, {}),
            )
        return features

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": versions.RECIPE.version, **self.model_dump(exclude_defaults=True)}

    def write(self, folder: str) -> None:
        filesystem.make_folder(folder)
        filesystem.write(os.path.join(folder, FILE_NAME), json.dumps(self.to_dict(), indent=1))


@functools.lru_cache(maxsize=16)
def _read_vocabulary(stored: str) -> Vocabulary:
    return Vocabulary.from_stored(stored)


def assign_roles(features: Mapping[str, Feature], roles: Mapping[str, Role]) -> dict[str, Feature]:
    """Returns the features with new roles. Labels come last, in the order of `roles`."""
    labels = [name for name, role in roles.items() if role == "answer" and name in features]
    others = [name for name in features if name not in labels]
    return {
        name: features[name].model_copy(update={"role": roles.get(name, features[name].role)})
        for name in (*others, *labels)
    }


def argument_name(feature: str) -> str:
    """Returns a feature's name in a model's `tensors` signature, which allows only identifiers."""
    name = re.sub(r"\W", "_", feature.encode("ascii", "backslashreplace").decode())
    return name if name[:1].isalpha() and not keyword.iskeyword(name) else f"x{name}"


def read_recipe(folder: str) -> StoredRecipe | None:
    """Reads the recipe of an Examples folder, a report or an exported model, if it has one."""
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
