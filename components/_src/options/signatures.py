"""Helpers for public signatures, which spell out every option with its type."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from tfx_sequences._src.errors import OptionError, listed, unknown
from tfx_sequences._src.options.base import ComponentOptions

Function = TypeVar("Function", bound=Callable[..., Any])


class RuntimeParameter(Protocol):
    """TFX's `RuntimeParameter`, for annotations.

    To a type checker TFX's own class is `Any`, and a union with it would let every value pass.
    """

    name: str
    ptype: Any
    default: Any


def explains_wrong_calls(
    subject: str, fuller: type[ComponentOptions] | None = None
) -> Callable[[Function], Function]:
    """Makes an unknown or a missing keyword an `OptionError`, with a hint at what was meant.

    Args:
        fuller: The options of a component that does the same work, and can do more.
    """

    def decorate(function: Function) -> Function:
        parameters = inspect.signature(function).parameters
        known = [name for name in parameters if name != "self"]
        required = [
            name
            for name, p in parameters.items()
            if p.kind is p.KEYWORD_ONLY and p.default is p.empty
        ]
        positional = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters.values())

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords:
                if name not in known and fuller and name in fuller.model_fields:
                    raise OptionError(
                        f"{subject}: there is no option {name!r} for a stream. Use "
                        f"{fuller.SUBJECT}, which has it, or one of: {listed(known)}."
                    )
                if name not in known:
                    raise OptionError(f"{subject}: {unknown('option', name, known)}")
            missing = [name for name in required if name not in keywords]
            # With too many positional arguments, Python's own TypeError is the clearer message.
            if missing and len(arguments) <= positional:
                raise OptionError(f"{subject}: " + "\n".join(f"{n} is required." for n in missing))
            return function(*arguments, **keywords)

        return cast(Function, checked)

    return decorate
