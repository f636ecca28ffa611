"""What a transform takes from its input's recipe: the time zone, and which features are futures."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.join import JoinOptions
from tfx_sequences._src.options.normalize import FutureFeatures, NormalizeOptions
from tfx_sequences._src.options.regrid import FILLS_TO_NEWEST, UNFINISHED_STEP, RegridOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import KNOWN, WindowOptions
from tfx_sequences._src.recipe.stored import Feature, StoredRecipe
from tfx_sequences._src.time.clock import Clock
from tfx_sequences._src.time.durations import TimeStep


def inherit_options(
    recipe: StoredRecipe, options: WindowOptions | RegridOptions | JoinOptions
) -> Any:
    """Refuses resampled rows, and returns the options with the time zone of the earlier steps."""
    _check_not_resampled(recipe, options.SUBJECT)
    time = recipe.features.get(options.order_by[0])
    if options.timezone or time is None or time.type != "text":
        return options
    return options.model_copy(update={"timezone": zone}) if (zone := zone_of(recipe)) else options


def zone_of(recipe: StoredRecipe) -> str | None:
    """Returns the time zone of the last step that was given one."""
    return next(filter(None, (s.options.get("timezone") for s in reversed(recipe.steps))), None)


def _check_not_resampled(recipe: StoredRecipe, component: str) -> None:
    if recipe.last(ResampleOptions.SUBJECT):
        raise DataError(
            f"these rows have been through {ResampleOptions.SUBJECT}, which repeats some and "
            "leaves others out, so they are no longer whole sequences. Put "
            f"{ResampleOptions.SUBJECT} after {component}."
        )


def check_rows(recipe: StoredRecipe, options: JoinOptions) -> None:
    """Refuses to join anything but rows, since serving could not repeat that."""
    _check_not_resampled(recipe, options.SUBJECT)
    for component in (WindowOptions.SUBJECT, NormalizeOptions.SUBJECT):
        if recipe.last(component):
            raise DataError(
                f"it joins rows, and these have been through {component}. Put {component} after it."
            )


def grid_of(recipe: StoredRecipe, time: str, kind: str | None) -> TimeStep | None:
    """Returns the step of the last Regridder, if `time` is where each of its steps begins."""
    step = recipe.last(RegridOptions.SUBJECT)
    if not step or (o := RegridOptions.parse(step.options)).time != time:
        return None
    return Clock(time, kind, 0, 0, o.timezone).distance("step", o.step)


def check_filled_steps(recipe: StoredRecipe, options: WindowOptions, has_history: bool) -> None:
    """Refuses what cannot go with sequences that Regridder has carried on past their last row."""
    if not any(step.learnt.get(FILLS_TO_NEWEST) for step in recipe.steps):
        return
    if options.end_is_event:
        raise DataError(
            "end_is_event needs each sequence's own last row, but Regridder has filled in steps "
            "after it. Leave out its max_fill, or its sums and counts."
        )
    if has_history and options.sequence_key:
        raise DataError(
            "with history, Regridder has summed each span's events alone, so a sequence has no "
            "steps in a span where it was quiet, and only the busy ones would give windows. Give "
            "Regridder all spans and pass no history, or window the events, with a duration as "
            "horizon."
        )


def unfinished_step(recipe: StoredRecipe, time: str) -> Any:
    """Returns the start of a last step of sums that was far from over, if `time` has one."""
    step = recipe.last(RegridOptions.SUBJECT)
    return (
        step.learnt.get(UNFINISHED_STEP) if step and step.options["order_by"][0] == time else None
    )


def check_not_categorical(recipe: StoredRecipe, names: Iterable[str], done: str) -> None:
    """Refuses to change categorical features, whose new values no vocabulary would have."""
    for name in (n for n in names if n in recipe.features and recipe.features[n].vocabulary):
        raise DataError(
            f"{name!r} is categorical, and its vocabulary has been counted, so it cannot be "
            f"{done}. Leave it as it is, or leave it out of SequenceWindower's categorical."
        )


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
            target=futures.get((name, "answer")),
            known=futures.get((name, "known"), by_name[name].known),
        )
        for name in options.features
    }


def declared(recipe: StoredRecipe) -> Collection[str]:
    """Returns the features whose role a step has stated. The others are static by default."""
    windows = recipe.window_options
    stated = [name for name, feature in recipe.features.items() if feature.role != "static"]
    return {*stated, *(windows.static_features if windows else ())}
