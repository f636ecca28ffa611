"""Makes many calls at once, each of which mostly waits for storage."""

import concurrent.futures
from collections.abc import Callable, Iterable
from typing import TypeVar

_THREADS = 16

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_parallel(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Maps `function` over `items`, in order. When an error is raised, no call is running."""
    items = list(items)
    if len(items) < 2:
        return list(map(function, items))
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(function, items))
