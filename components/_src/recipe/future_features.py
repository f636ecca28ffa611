"""Finds the future features, which are normalised with the statistics of a feature's history."""

from collections.abc import Collection, Mapping

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.normalize import FutureFeatures, NormalizeOptions
from tfx_sequences._src.options.window import KNOWN
from tfx_sequences._src.recipe.stored import Feature, StoredRecipe


def future_features_of(
    features: Mapping[str, Feature], options: NormalizeOptions
) -> dict[str, FutureFeatures]:
    """Finds each normalised feature's future features in a recipe's `features`, or by name."""
    by_name = FutureFeatures.by_name(options.features, options.known_future)
    if not features:
        return by_name
    for name in options.known_future:
        feature = features.get(KNOWN + name)
        if feature and feature.role not in ("known", "static"):
            raise DataError(
                f"the recipe gives {KNOWN + name!r} the role {feature.role!r}, so it is not the "
                f"future of {name!r}. Leave {name!r} out of known_future."
            )
    futures = {(feature.future_of, feature.role): name for name, feature in features.items()}
    return {
        name: FutureFeatures(
            answer=futures.get((name, "answer")),
            known=futures.get((name, "known"), by_name[name].known),
        )
        for name in options.features
    }


def declared(recipe: StoredRecipe) -> Collection[str]:
    """Returns the features whose role a step has stated. The others are static by default."""
    windows = recipe.window_options
    stated = [name for name, feature in recipe.features.items() if feature.role != "static"]
    return {*stated, *(windows.static_features if windows else ())}
