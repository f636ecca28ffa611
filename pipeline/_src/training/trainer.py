"""The built-in `run_fn`, which uses `Recipe` as a user's own Trainer module does."""

import functools
import logging
import math
import os
from collections.abc import Sequence
from typing import Any

import keras  # Not tf.keras, which Transform may have pointed at Keras 2.
import tensorflow as tf

from tfx_sequences import Recipe
from tfx_sequences._src.errors import DataError, Error, prefixed
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.io.examples_folder import DataFile, files_matching
from tfx_sequences._src.recipe.stored import INPUT_ROLES
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.config.sections import AUTO, ModelOptions
from tfx_sequences.pipeline._src.evaluation import verdict
from tfx_sequences.pipeline._src.evaluation.blocks import Blocks
from tfx_sequences.pipeline._src.evaluation.scorer import EvaluationPlan, Scorer
from tfx_sequences.pipeline._src.tasks.base import Head
from tfx_sequences.pipeline._src.tasks.forecast import Forecast
from tfx_sequences.pipeline._src.tasks.numeric import NumericHead
from tfx_sequences.pipeline._src.tasks.registry import create_task
from tfx_sequences.pipeline._src.training import candidates, loop
from tfx_sequences.pipeline._src.training.candidates import Candidate
from tfx_sequences.pipeline._src.training.encoding import InputEncoder
from tfx_sequences.pipeline._src.training.loop import CheckpointFolder, EvalWindows, training_id
from tfx_sequences.pipeline._src.training.networks import build_network
from tfx_sequences.pipeline._src.training.plan import TrainerOptions
from tfx_sequences.pipeline._src.training.training_data import describe, large_batch
from tfx_sequences.pipeline._src.training_record import TrainedNetwork, TrainingRecord, read_record

_MOST_EVAL_BATCHES = 16

_logger = logging.getLogger("tfx_sequences")


def run_fn(fn_args: Any) -> None:
    """Trains the config's networks and exports them. Given a `base_model`, it trains that anew."""
    with prefixed("Trainer"):
        training = _Training(fn_args)
    if base_model := getattr(fn_args, "base_model", None):
        training.repeat(read_record(base_model))
    else:
        training.choose()
    training.remove_checkpoints()


class _Training:
    """Holds what all networks of one run share: the windows, the head and the encoding."""

    def __init__(self, fn_args: Any) -> None:
        options = TrainerOptions.from_arguments(fn_args.hyperparameters)
        self._fn_args, self._model = fn_args, options.model
        self._strategy = choose_strategy(options.gpus)
        tf.random.set_seed(None)  # One that was set earlier would alter the shuffling.
        recipe = _with_all_inputs(Recipe.from_fn_args(fn_args), options.model).expecting_nan()
        self._recipe, self._summary = recipe, describe(recipe, fn_args.train_files, options)
        self._scoring = ScoringOptions.of(options.task, recipe._stored)
        self._task = create_task(self._scoring)
        self._head = self._task.head(recipe, self._summary.labels, options.model)
        is_transformed = bool(options.model.preprocessing_fn)
        self._encoder = InputEncoder(recipe, self._summary.inputs, is_transformed)
        self._candidates = candidates.candidates_for(options.model, self._scoring, self._head)

        sizes = [recipe.cardinality(name) for name in recipe.categorical]
        data = [self._summary.digest, recipe.channels, recipe.class_counts, *sizes]
        batch_size = options.model.batch_size * self._strategy.num_replicas_in_sync
        name = training_id(options, data, batch_size, fn_args.custom_config)
        self._checkpoints = os.path.join(options.checkpoints or fn_args.model_run_dir, name)

    def choose(self) -> None:
        """Trains every candidate, and exports the best on the eval split."""
        windows = self._eval_windows()
        trained = {name: self._train(name, one, windows) for name, one in self._candidates.items()}
        networks = {name: network for name, (network, _) in trained.items()}
        if not windows:
            steps = {name: TrainedNetwork(steps=step) for name, (_, step) in trained.items()}
            self._export(list(networks.values()), TrainingRecord(networks=steps))
            return

        outputs = {name: windows.outputs_of(network)() for name, network in networks.items()}
        chosen, described = candidates.choose(outputs, windows, self._head), {}
        for name, (_, step) in trained.items():
            loss = windows.loss(outputs[name])
            finite = loss if math.isfinite(loss) else None
            described[name] = TrainedNetwork(steps=step, eval_loss=finite, is_chosen=name in chosen)
        record = TrainingRecord(
            networks=described,
            tuned_on_eval=self._model.type == AUTO or bool(self._model.patience),
            calibration=windows.calibration(self._head.average([outputs[n] for n in chosen])),
        )
        self._export([networks[name] for name in chosen], record)
        if self._model.type == AUTO:
            self._fall_back_on_baseline(windows, record)

    def repeat(self, record: TrainingRecord) -> None:
        """Trains the chosen networks for as many steps as they had, and keeps the calibration."""
        networks = [
            self._train(name, self._candidates[name], None, network.steps)[0]
            for name, network in record.networks.items()
            if network.is_chosen
        ]
        self._export(networks, record)

    def remove_checkpoints(self) -> None:
        CheckpointFolder(self._checkpoints).remove()

    def _eval_windows(self) -> EvalWindows | None:
        if not (files := self._fn_args.eval_files):
            return None
        with prefixed("Trainer"):
            shuffled = self._recipe.dataset(files, large_batch(self._recipe), allow_unseen=True)
            return EvalWindows(self._head, list(shuffled.take(_MOST_EVAL_BATCHES)))

    def _build(self, candidate: Candidate, policy: str = "float32") -> keras.Model:
        architecture, options = candidate
        return build_network(architecture, self._encoder, self._head, options, policy)

    def _train(
        self, name: str, candidate: Candidate, windows: EvalWindows | None, steps: int | None = None
    ) -> tuple[keras.Model, int]:
        """Returns the network in float32 on one device, and the step at which it was kept.

        Args:
            steps: stops it early, without changing how the learning rate falls.
        """
        options, fn_args, head = candidate.options, self._fn_args, self._head
        batch_size = options.batch_size * self._strategy.num_replicas_in_sync
        planned = options.model_copy(update={"steps": steps or options.steps})
        which = [name] if self._model.type == AUTO else []  # Several share the folders and the log.
        _logger.info(
            "Trainer: %d steps of %s, with batches of %d.", planned.steps, name, batch_size
        )

        @tf.autograph.experimental.do_not_convert
        def encoded(inputs: Any, labels: tf.Tensor, *weights: tf.Tensor) -> tuple[Any, ...]:
            return inputs, head.encode(labels), *weights

        def batches_after(done: int) -> tf.data.Dataset:
            skip = self._summary.windows_to_skip(done * batch_size)
            batches = self._recipe.dataset(
                fn_args.train_files, batch_size, seed=options.seed, endless=True, skip=skip
            )
            return batches.map(encoded).prefetch(2)

        keras.utils.set_random_seed(options.seed)
        with self._strategy.scope():
            network = self._build(
                candidate, "mixed_float16" if options.mixed_precision else "float32"
            )
            _compile(network, head, options)
        step = loop.train(
            network,
            batches_after,
            planned,
            CheckpointFolder(os.path.join(self._checkpoints, *which)),
            windows.loss_of(network) if windows else None,
            fn_args.model_run_dir
            and loop.TensorBoardWriter(os.path.join(fn_args.model_run_dir, *which)),
        )
        served = self._build(candidate)
        served.set_weights(network.get_weights())
        return served, step

    def _export(self, networks: Sequence[keras.Model], record: TrainingRecord) -> None:
        folder = self._fn_args.serving_model_dir
        self._head.calibrate(record.calibration)
        model = candidates.average(networks, self._recipe.keras_inputs(), self._head)
        self._recipe.export(model, folder, outputs=self._head.decode)
        record.write(folder)

    def _fall_back_on_baseline(self, windows: EvalWindows, record: TrainingRecord) -> None:
        """Exports a forecast's baseline instead, unless the Evaluator will bless the model.

        The two must agree, so this scores the same windows with the same code.
        """
        task, head, folder = self._task, self._head, self._fn_args.serving_model_dir
        if not (isinstance(task, Forecast) and isinstance(head, NumericHead)):
            return
        files = [DataFile(path, "eval") for path in files_matching(self._fn_args.eval_files)]
        plan = EvaluationPlan(scoring=self._scoring, blocks=Blocks.of(files, self._scoring))
        sums = Scorer(plan, folder).overall(files)
        margin = verdict.over_baseline(task, sums, plan.blocks)
        _logger.info("Trainer: the margin over the baseline is %.3g, and chance %.3g.", *margin)
        if margin.is_reliable:
            return
        seasons = task.baseline_seasons(sums.total)
        baseline = self._build(candidates.baseline_for(seasons, self._model, self._scoring, head))
        lost = {
            n: one.model_copy(update={"is_chosen": False}) for n, one in record.networks.items()
        }
        record = TrainingRecord(
            networks=lost,
            tuned_on_eval=True,
            calibration=windows.calibration(windows.outputs_of(baseline)()),
            baseline_won=margin.describe_shortfall(task),
        )
        filesystem.remove(folder)
        self._export([baseline], record)


def _with_all_inputs(recipe: Recipe, model: ModelOptions) -> Recipe:
    """Makes inputs of the centres and scales, and of keys that a user's Transform puts out."""
    more = ("statistic", "key", "time") if model.preprocessing_fn else ("statistic",)
    for name, feature in recipe.features.items():
        is_numeric = (feature.type != "text" or feature.vocabulary) and feature.is_dense
        if is_numeric or feature.role not in (*INPUT_ROLES, *more):
            continue
        if model.preprocessing_fn:
            raise DataError(f"preprocessing_fn should give dense numbers, which {name!r} is not.")
        raise DataError(
            f"feature {name!r} is missing in some windows, or varies in length, which the "
            "built-in model cannot take. Fill it in, or list it in model.ignore."
        )
    names = [name for name, feature in recipe.features.items() if feature.role in more]
    return recipe.with_roles(dict.fromkeys(names, "static"))


class SharedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step on all devices if the gradients overflow on any.

    Keras looks only at one device's gradients, before it sums them. An overflow on another device
    would thus reach the weights.
    """

    def check_finite(self, grads: Sequence[Any]) -> tf.Tensor:
        overflows = 1 - tf.cast(super().check_finite(grads), tf.float32)
        return tf.equal(tf.distribute.get_replica_context().all_reduce("SUM", overflows), 0)


def _compile(network: keras.Model, head: Head, options: ModelOptions) -> None:
    schedule = keras.optimizers.schedules.CosineDecay(options.learning_rate, options.steps)
    optimizer = keras.optimizers.Adam(schedule, weight_decay=options.weight_decay or None)
    if options.mixed_precision:
        optimizer = SharedLossScale(optimizer)
    network.compile(optimizer, head.loss, jit_compile=False)
    network.optimizer.build(network.trainable_variables)  # A checkpoint holds its variables too.


def choose_strategy(gpus_asked: int) -> tf.distribute.Strategy:
    """Returns a strategy for all visible GPUs, or else for all logical CPU devices."""
    gpus = tf.config.list_logical_devices("GPU")
    if len(gpus) < gpus_asked:
        raise Error(
            f"Trainer: {gpus_asked} GPU(s) were asked for, but TensorFlow sees {len(gpus)}. "
            "Use the image's gpu target, and check the node's driver and device plugin."
        )
    devices = [device.name for device in gpus or tf.config.list_logical_devices("CPU")]
    _logger.info("Trainer: training on %s.", ", ".join(devices))
    if not gpus and len(devices) == 1:
        return tf.distribute.get_strategy()
    # Also for a single GPU, since the default strategy does not prefetch batches to the device.
    return _mirrored_on(tuple(devices))


@functools.cache
def _mirrored_on(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    """Returns the same strategy throughout the process.

    Each new one numbers its exchanges between devices from the start, and TensorFlow aborts when a
    number comes again with another shape, as it does for a second, different model.
    """
    return tf.distribute.MirroredStrategy(list(devices))
