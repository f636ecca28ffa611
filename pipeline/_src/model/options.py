"""The `model` section of a config."""

from typing import Annotated

from pydantic import Field

from tfx_sequences._src.options.base import Integer, Name, Names, Number, Options, Positive


class ModelOptions(Options):
    hidden_units: tuple[Positive, ...] = (64,)
    steps: Positive = 2000
    batch_size: Positive = 128
    learning_rate: Annotated[Number, Field(gt=0)] = 0.003
    seed: Annotated[Integer, Field(ge=0, lt=2**31)] = 0
    mixed_precision: bool = False
    checkpoint_steps: Positive = 500
    ignore: Names = ()
    preprocessing_fn: Name | None = None
    run_fn: Name | None = None
