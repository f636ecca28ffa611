"""The `model` section of a config."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from tfx_sequences._src.options.base import Integer, Name, Names, Number, Options, Positive


class ModelOptions(Options):
    type: Literal["dense", "linear", "conv"] = "dense"
    hidden_units: tuple[Positive, ...] = (64,)
    filters: Positive = 32
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0.2
    loss: Literal["mae", "mse"] = "mae"
    steps: Positive = 2000
    batch_size: Positive = 128
    learning_rate: Annotated[Number, Field(gt=0)] = 0.003
    weight_decay: Annotated[Number, Field(ge=0)] = 0.0
    patience: Positive | None = None
    seed: Annotated[Integer, Field(ge=0, lt=2**31)] = 0
    mixed_precision: bool = False
    checkpoint_steps: Positive = 500
    ignore: Names = ()
    preprocessing_fn: Name | None = None
    run_fn: Name | None = None

    @model_validator(mode="after")
    def _effective(self) -> "ModelOptions":
        self._only_with(self.type == "conv", "type: conv", "filters", "dropout")
        self._only_with(self.type != "linear", "type: dense or conv", "hidden_units")
        return self

    @property
    def _is_built_in(self) -> bool:
        return not (self.preprocessing_fn or self.run_fn)
