"""Reading YAML as people who write configs mean it.

YAML 1.1 guesses a type from a value's look: `010` is 8, `12:30` is 750, and `no` is false. Here the
option that a value is for decides. Keys, and the values of options that take text, stay as typed.
"""

import contextlib
import dataclasses
import re
import types
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import pydantic
import yaml

from tfx_sequences._src.errors import OptionError

_MOST_LEVELS = 64
_MOST_REPEATED = 1_000_000  # Characters, over all aliases.


class _Extent(NamedTuple):
    """How large a value is with its aliases written out."""

    characters: int
    levels: int


@dataclasses.dataclass(frozen=True)
class _Scalar:
    """A value that YAML takes for something other than text, which `kind` names."""

    text: str
    kind: str

    def value(self) -> Any:
        """Numbers are decimal, and only `true` and `false` are booleans."""
        if self.kind == "null":
            return None
        if self.kind == "bool":
            return {"true": True, "false": False}.get(self.text.lower(), self.text)
        if self.kind == "timestamp":
            return yaml.safe_load(self.text)
        if self.kind in ("int", "float") and re.fullmatch(r"[-+\d_.eE]+", self.text):
            number = self.text.replace("_", "")
            return int(number) if self.kind == "int" else float(number)
        return self.text


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key and endless values, and leaves each scalar's type open."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._extents: dict[yaml.Node, _Extent] = {}
        self._level = 0
        self._repeated = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        self._check_levels(1, event)
        self._level += 1
        node: Any = super().compose_node(parent, index)
        self._level -= 1
        if isinstance(event, yaml.AliasEvent):
            self._check_alias(node, event)
        else:
            _check_keys(node)
            self._extents[node] = self._extent(node)
        return node

    def _extent(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(1 + len(node.value), 1)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        extents = [self._extents[child] for child in children]
        characters = sum(extent.characters for extent in extents)
        return _Extent(1 + characters, 1 + max((extent.levels for extent in extents), default=0))

    def _check_alias(self, node: yaml.Node, alias: yaml.AliasEvent) -> None:
        if node not in self._extents:
            raise _error(f"*{alias.anchor} stands inside the value that it repeats", alias)
        self._check_levels(self._extents[node].levels, alias)
        self._repeated += self._extents[node].characters
        if self._repeated > _MOST_REPEATED:
            raise _error(
                f"with *{alias.anchor}, aliases repeat more than {_MOST_REPEATED:,} characters",
                alias,
            )

    def _check_levels(self, more: int, place: Any) -> None:
        if self._level + more > _MOST_LEVELS:
            raise _error(f"values are nested more than {_MOST_LEVELS} deep", place)

    def _scalar(self, node: Any) -> _Scalar:
        return _Scalar(str(self.construct_scalar(node)), node.tag.rpartition(":")[2])


for _kind in ("null", "bool", "int", "float", "timestamp", "value", "merge"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader._scalar)


def _check_keys(node: yaml.Node) -> None:
    """Merge keys are not yet resolved here, so a key may override one that is merged in."""
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise _error(f"{key.value} is set twice", key)
            seen.add(key.value)


def _error(problem: str, place: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(None, None, problem, place.start_mark)


def parse_yaml(text: str | bytes, annotation: Any = Any) -> Any:
    """The value of a YAML text, for an option or a class of options with this type annotation."""
    with _explained():
        return _typed(yaml.load(text, _Loader), _forms(annotation))


def parse_yaml_documents(text: str | bytes) -> list[Any]:
    with _explained():
        return [_typed(document, [Any]) for document in yaml.load_all(text, _Loader)]


def _typed(value: Any, forms: list[Any], is_item: bool = False) -> Any:
    """`value` with its scalars as one of the types in `forms` takes them."""
    if isinstance(value, dict):
        entries = {k.text if isinstance(k, _Scalar) else k: v for k, v in value.items()}
        is_section = any(map(_is_section, forms))
        return {k: _typed(v, _inside(forms, k), not is_section) for k, v in entries.items()}
    if isinstance(value, list):
        return [_typed(item, _inside(forms), is_item=True) for item in value]
    if not isinstance(value, _Scalar):
        return value
    if value.kind == "null" and not (value.text and (is_item or forms == [str])):
        return None  # It leaves an option unset.
    takes_text = str in (*forms, *_inside(forms))  # One name may stand for a list of names.
    return value.text if takes_text and not {int, float, bool} & set(forms) else value.value()


def _forms(annotation: Any) -> list[Any]:
    """The types that an annotation allows."""
    if get_origin(annotation) is Annotated:
        return _forms(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [form for member in get_args(annotation) for form in _forms(member)]
    return [annotation]


def _inside(forms: list[Any], key: str | None = None) -> list[Any]:
    """The types that these allow under `key`, or without one as an item of a list."""
    found = []
    for form in forms:
        if _is_section(form) and key in form.model_fields:
            found += _forms(form.model_fields[key].annotation)
        elif get_origin(form) is (tuple if key is None else dict):
            found += _forms(get_args(form)[0 if key is None else 1])
    return found


def _is_section(form: Any) -> bool:
    return isinstance(form, type(pydantic.BaseModel))


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise OptionError(f"{where}{getattr(error, 'problem', error)}.") from None
