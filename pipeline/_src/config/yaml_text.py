"""Parses YAML so that each value gets the type of the option that it is for.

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


class _ExpandedSize(NamedTuple):
    """The size of a value once its aliases are expanded."""

    characters: int
    levels: int


@dataclasses.dataclass(frozen=True)
class _Scalar:
    """A value that YAML takes for something other than text, which `kind` names."""

    text: str
    kind: str

    def value(self) -> Any:
        """Converts the text. Numbers are decimal, and only `true` and `false` are booleans."""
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
    """Refuses repeated keys and runaway aliases, and leaves each scalar's type open."""

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._sizes: dict[yaml.Node, _ExpandedSize] = {}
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
            self._sizes[node] = self._size(node)
        return node

    def _size(self, node: yaml.Node) -> _ExpandedSize:
        if isinstance(node, yaml.ScalarNode):
            return _ExpandedSize(1 + len(node.value), 1)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
        sizes = [self._sizes[child] for child in children]
        characters = sum(size.characters for size in sizes)
        return _ExpandedSize(1 + characters, 1 + max((size.levels for size in sizes), default=0))

    def _check_alias(self, node: yaml.Node, alias: yaml.AliasEvent) -> None:
        if node not in self._sizes:
            raise _error(f"*{alias.anchor} stands inside the value that it repeats", alias)
        self._check_levels(self._sizes[node].levels, alias)
        self._repeated += self._sizes[node].characters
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
    """Refuses a repeated key. A key may still override one that a merge key brings in."""
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise _error(f"{key.value} is set twice", key)
            seen.add(key.value)


def _error(problem: str, place: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(None, None, problem, place.start_mark)


def parse_yaml(text: str | bytes, annotation: Any = Any) -> Any:
    """Parses a YAML text for an option, or a class of options, with this type annotation."""
    with _as_option_error():
        return _resolved(yaml.load(text, _Loader), _allowed_types(annotation))


def parse_yaml_documents(text: str | bytes) -> list[Any]:
    with _as_option_error():
        return [_resolved(document, [Any]) for document in yaml.load_all(text, _Loader)]


def _resolved(value: Any, allowed: list[Any], is_item: bool = False) -> Any:
    """Converts the scalars in `value` to suit one of the `allowed` types."""
    if isinstance(value, dict):
        entries = {k.text if isinstance(k, _Scalar) else k: v for k, v in value.items()}
        is_section = any(map(_is_section, allowed))
        return {
            k: _resolved(v, _item_types(allowed, k), not is_section) for k, v in entries.items()
        }
    if isinstance(value, list):
        return [_resolved(item, _item_types(allowed), is_item=True) for item in value]
    if not isinstance(value, _Scalar):
        return value
    if value.kind == "null" and not (value.text and (is_item or allowed == [str])):
        return None  # It leaves an option unset.
    takes_text = str in (*allowed, *_item_types(allowed))  # One name may stand for a list of names.
    return value.text if takes_text and not {int, float, bool} & set(allowed) else value.value()


def _allowed_types(annotation: Any) -> list[Any]:
    """Returns the types that an annotation allows."""
    if get_origin(annotation) is Annotated:
        return _allowed_types(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [kind for member in get_args(annotation) for kind in _allowed_types(member)]
    return [annotation]


def _item_types(allowed: list[Any], key: str | None = None) -> list[Any]:
    """Returns the types allowed under `key`, or without a key for the items of a list."""
    found = []
    for kind in allowed:
        if _is_section(kind) and key in kind.model_fields:
            found += _allowed_types(kind.model_fields[key].annotation)
        elif get_origin(kind) is (tuple if key is None else dict):
            found += _allowed_types(get_args(kind)[0 if key is None else 1])
    return found


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type(pydantic.BaseModel))


@contextlib.contextmanager
def _as_option_error() -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise OptionError(f"{where}{getattr(error, 'problem', error)}.") from None
