"""Reading YAML as people who write configs mean it."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from tfx_sequences._src.errors import OptionError

_MOST_LEVELS = 64
_MOST_REPEATED = 1_000_000  # Characters, over all aliases.


class _Extent(NamedTuple):
    """How large a value is with its aliases written out."""

    characters: int
    levels: int


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key and endless values, and keeps a column named `on` or `no` a name."""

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

    def _bool(self, node: Any) -> Any:
        text = str(self.construct_scalar(node))
        return {"true": True, "false": False}.get(text.lower(), text)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader._bool)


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


def parse_yaml(text: str | bytes) -> Any:
    with _explained():
        return yaml.load(text, _Loader)


def parse_yaml_documents(text: str | bytes) -> list[Any]:
    with _explained():
        return list(yaml.load_all(text, _Loader))


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise OptionError(f"{where}{getattr(error, 'problem', error)}.") from None
