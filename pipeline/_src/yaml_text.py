"""Reading YAML as people who write configs mean it."""

from typing import Any

import yaml

from tfx_sequences._src.errors import OptionError


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, and keeps a column named `on`, `no` or `off` a name."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def _bool(self, node: Any) -> Any:
        return {"true": True, "false": False}.get(node.value.lower(), node.value)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader._bool)


def parse_yaml(text: str | bytes) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        raise OptionError(f"{where}{getattr(error, 'problem', error)}.") from None
