"""How a running pipeline tells the command that started it what happens: marked lines of JSON."""

import json
from typing import Any

MARK = "@tfx-sequences "


def emit(event: str, **details: Any) -> None:
    print(MARK + json.dumps({"event": event, **details}) + "\n", end="", flush=True)
