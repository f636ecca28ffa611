"""Reading Examples spans that release 0.1.0 wrote, which have no `recipe.json`."""

from collections.abc import Mapping
from typing import TypeVar

_Recipe = TypeVar("_Recipe")


def recipes_to_compare(by_span: Mapping[str, _Recipe | None]) -> dict[str, _Recipe]:
    """Leaves out the spans without a recipe, which are assumed to be made like the others."""
    return {span: recipe for span, recipe in by_span.items() if recipe is not None}
