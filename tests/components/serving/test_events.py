"""A served window over events equals the one that the model was trained on."""

import pandas as pd
import pytest
from hypothesis import given, settings

from tests.support.events import event_options, logs
from tests.support.lab import plain
from tests.support.strategies import seeds, shuffled_blocks
from tfx_sequences._src.columnar.block import Block
from tfx_sequences._src.engine.in_process import run_in_memory
from tfx_sequences._src.options.window import WindowOptions
from tfx_sequences._src.serving.steps import RecipeSteps
from tfx_sequences._src.transforms.window.operation import Windowing


@settings(max_examples=settings.default.max_examples // 2)
@given(logs(ties=False), event_options(), seeds)
def test_each_trained_window_is_served_alike_without_labels_or_later_rows(rows, options, seed):
    run = run_in_memory(Windowing(WindowOptions.parse(options)), shuffled_blocks(rows, seed))
    if not run.blocks:
        return
    steps = RecipeSteps(run.downstream().recipe)

    def served(frame, all_windows):
        table = steps.read(frame.drop(columns="y").sample(frac=1, random_state=0))
        return plain(steps.windower.histories(table, all_windows, False).windows.table().to_dicts())

    frame, trained = pd.DataFrame(rows), plain(run.table().to_dicts())
    every = served(frame, all_windows=True)
    for window in trained:
        del window["label"]
        assert window in every
    (key,), (end,) = trained[0]["k"], trained[0]["window_end"]
    assert served(frame[(frame.k == key) & (frame.t <= end)], all_windows=False) == trained[:1]


@pytest.mark.parametrize(("time_deltas", "given"), [(True, "x"), (False, "xy"), (False, "x")])
def test_an_event_that_lacks_its_value_is_served_as_it_was_trained(time_deltas, given):
    rows = [
        {"t": t, "x": x, "y": 1}
        for t, x in zip((0, 3, 10, 12, 60), (None, 2.5, 4.5, None, 1.5), strict=True)
    ]
    options = WindowOptions(
        order_by="t",
        features="x",
        length=3,
        short="prefixes",
        time_deltas=time_deltas,
        label="y",
        horizon=1,
    )
    run = run_in_memory(Windowing(options), [Block.from_dicts(rows)])
    trained = {w["window_end"][0]: w for w in plain(run.table().to_dicts()) if w.pop("label")}
    steps = RecipeSteps(run.downstream().recipe)
    table = steps.read(pd.DataFrame(rows[:4])[["t", *given]])
    served = plain(steps.windower.histories(table, True, False).windows.table().to_dicts())
    # With neither a label nor time deltas, the last row cannot be told from a blank one ahead.
    assert served == [
        trained[t] for t in ((0, 3, 10, 12) if time_deltas or "y" in given else (0, 3, 10))
    ]
