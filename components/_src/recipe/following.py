"""What Regridder and SequenceWindower inherit from the steps before them."""

from typing import Any

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.options.regrid import RegridOptions
from tfx_sequences._src.options.resample import ResampleOptions
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.recipe.stored import StoredRecipe


def after(recipe: StoredRecipe, options: WindowOptions | RegridOptions) -> Any:
    """Refuses resampled rows, and returns the options with the time zone of the earlier steps."""
    if recipe.last(ResampleOptions.SUBJECT):
        raise DataError(
            f"these rows have been through {ResampleOptions.SUBJECT}, which repeats some and "
            "leaves others out, so they are no longer whole sequences. Put "
            f"{ResampleOptions.SUBJECT} after {options.SUBJECT}."
        )
    time = recipe.features.get(options.order_by[0])
    zones = [step.options["timezone"] for step in recipe.steps if step.options.get("timezone")]
    if options.timezone or not zones or time is None or time.type != "text":
        return options
    return options.model_copy(update={"timezone": zones[-1]})
