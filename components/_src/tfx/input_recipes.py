"""The recipe of the artifacts that a component is given."""

import collections
import logging
from collections.abc import Sequence

from tfx import types

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.recipe.agreement import agreed
from tfx_sequences._src.recipe.stored import StoredRecipe, read_recipe
from tfx_sequences._src.tfx.input_artifacts import span_and_version

_logger = logging.getLogger("tfx_sequences")


def recipe_of(artifacts: Sequence[types.Artifact]) -> StoredRecipe:
    """Spans must agree. Within one, a pipeline may join on purpose what it made in several ways."""
    by_span: dict[int, dict[str, StoredRecipe]] = collections.defaultdict(dict)
    for artifact in artifacts:
        if recipe := read_recipe(artifact.uri):
            by_span[span_and_version(artifact)[0]][artifact.uri] = recipe
    try:
        spans = {f"span {span}": agreed(recipes) for span, recipes in sorted(by_span.items())}
    except DataError as error:
        _logger.warning("The output's recipe begins at this step, because %s", error)
        return StoredRecipe()
    return agreed(spans) if spans else StoredRecipe()
