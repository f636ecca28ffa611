"""The base class of all option models, and the field types that they share."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, TypeVar, get_args

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from tfx_sequences._src.errors import OptionError, unknown

MAX_RECORD_BYTES = 2**28
MAX_OUTPUT_BYTES = 10**12

Self = TypeVar("Self", bound="Options")


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) != len(names):
        raise ValueError("should name each only once")
    return names


def _one_or_many(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


def as_names(names: str | Sequence[Any] | None) -> list[Any]:
    """Returns an argument that may be one name, several or None as a list."""
    return list(_one_or_many(names))


def _split_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise ValueError("should name splits with letters, digits, '_' and '-'")
    return name


ONE_OR_MANY, DISTINCT = BeforeValidator(_one_or_many), AfterValidator(_distinct)

Integer = Annotated[int, BeforeValidator(_not_bool)]
Positive = Annotated[Integer, Field(ge=1, lt=2**62)]
Count = Annotated[Integer, Field(ge=0, lt=2**62)]
Number = Annotated[float, BeforeValidator(_not_bool), Field(allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Name, ...], ONE_OR_MANY, DISTINCT]
SplitName = Annotated[str, AfterValidator(_split_name)]


class Options(pydantic.BaseModel):
    """An immutable set of options. A wrong value raises an `OptionError` that names it."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, protected_namespaces=())

    @classmethod
    def parse(cls: type[Self], values: Mapping[str, Any]) -> Self:
        """Checks `values`, and raises an `OptionError` that quotes each wrong one."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            raise cls._explain(error.errors()) from None

    @classmethod
    def from_arguments(cls: type[Self], arguments: Mapping[str, Any]) -> Self:
        """Parses this model's options out of a function's `locals()`, and ignores the rest."""
        return cls.parse({name: arguments[name] for name in cls.model_fields})

    @classmethod
    def check_without(cls, values: Mapping[str, Any], pending: Collection[str]) -> None:
        """Checks as much as can be checked before the `pending` options are known."""
        try:
            cls.model_validate(values)
        except pydantic.ValidationError as error:
            if failures := [f for f in error.errors() if f["loc"] and f["loc"][0] not in pending]:
                raise cls._explain(failures) from None

    @classmethod
    def _explain(cls, failures: list[Any]) -> OptionError:
        # A misspelt option also shows as a missing one, which is the less useful half.
        failures = [f for f in failures if f["type"] == "extra_forbidden"] or failures
        return OptionError("\n".join(dict.fromkeys(map(cls._message, failures))))

    @classmethod
    def _message(cls, failure: Any) -> str:
        keys = [str(key) for key in failure["loc"] if isinstance(key, str) and key != "[key]"]
        path, reason = ".".join(keys), re.sub(r"^(Value error, |Input )", "", failure["msg"])
        if failure["type"] == "extra_forbidden":
            section: Any = cls
            for key in keys[:-1]:  # A key that is no field is a name in a dict of sections.
                if key in section.model_fields:
                    section = _options_in(section.model_fields[key].annotation) or section
            message = unknown("option", str(failure["loc"][-1]), section.model_fields)
            return f"{'.'.join(keys[:-1])}: {message}" if keys[:-1] else message
        if failure["type"] == "missing":
            return f"{path} is required."
        if isinstance(failure.get("ctx", {}).get("error"), OptionError):
            return f"{path}: {reason}" if path else reason
        return f"{path or 'options'}={failure['input']!r}: {reason[0].lower()}{reason[1:]}."

    def _only_with(self, condition: Any, needs: str, *names: str) -> None:
        """Refuses any of `names` that is set while `condition` is false, as it has no effect."""
        for name in names:
            value = getattr(self, name)
            if not condition and value != type(self).model_fields[name].default:
                raise OptionError(f"{name}={value!r} has an effect only with {needs}.")


def _options_in(annotation: Any) -> Any:
    """Finds the option model inside an annotation such as `dict[str, Model] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, Options):
        return annotation
    return next(filter(None, map(_options_in, get_args(annotation))), None)


class ComponentOptions(Options):
    """The options that every component accepts."""

    SUBJECT: ClassVar[str]  # The component's name, with which its error messages start.

    allow_empty: bool = False
    max_record_bytes: Positive = MAX_RECORD_BYTES


class Bounds(Options):
    min: Number | None = None
    max: Number | None = None


class SplitNames(Options):
    """Checks the names of the splits that are about to be written."""

    splits: Annotated[tuple[SplitName, ...], DISTINCT, Field(min_length=1)]
