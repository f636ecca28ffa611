"""Random logs of events, options for them, and their windows as pandas finds them."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from tests.support import reference
from tests.support.lab import NAN, bag
from tests.support.strategies import one_of, seeds

START, HOUR = pd.Timestamp("2024-01-01T00:00Z"), pd.Timedelta(hours=1)


def at(hours):
    return (START + HOUR * hours).strftime("%Y-%m-%dT%H:%M:%SZ")


@st.composite
def logs(draw, ties=True, holes=True):
    """Rows of a key `k`, a time `t`, a tie-breaker `n`, a number `x`, an `item` and a label `y`."""
    random, rows = np.random.default_rng(draw(seeds)), []
    lacking = draw(one_of([0, 0, 0.15])) if holes else 0
    for key in draw(one_of(["a", "abc", "abcdef"])):
        steps = random.choice([0 if ties else 1, 1, 2, 3, 7], random.integers(1, 22))
        for hours in np.cumsum(steps).tolist():
            y = None if random.random() < lacking else int(random.choice([0, 0, 0, 0, 1, 2]))
            x, item = int(random.integers(-8, 9)) / 4, f"i{random.integers(6)}"
            rows.append({"k": key, "t": at(hours), "n": len(rows), "x": x, "item": item, "y": y})
        rows[-1]["y"] = int(random.integers(2))
    return rows


@st.composite
def event_options(draw):
    o = {
        "length": draw(st.integers(1, 4)),
        "short": draw(one_of(["drop", "prefixes", "prefixes", "pad"])),
        "shift": draw(one_of([1, 1, 1, 2])),
        "dilation": draw(one_of([1, 1, 2])),
        "lookback": draw(one_of([None, None, "2h", "8h"])),
        "time_deltas": draw(st.booleans()),
        "max_gap": draw(one_of(["none", "none", "3h"])),
        "horizon": draw(one_of([0, 1, 3, 6, "1h", "5h", "24h"])),
        "max_windows": draw(one_of([None, None, None, 3])),
    }
    if o["short"] == "prefixes":
        o["min_length"] = draw(st.integers(1, o["length"]))
    hows = ["last", "any", "any", "min", "max", "sum", "mean", "count"]
    o["label_reduce"] = draw(one_of(hows + ["time_to_event"] * 3 * bool(o["horizon"])))
    can_end = o["horizon"] and o["label_reduce"] not in ("last", "min", "mean")
    if can_end and draw(st.integers(0, 3)) == 0:
        o["end_is_event"] = True
    else:
        o.update(label="y", missing_targets=draw(one_of(["drop", "drop", "keep"])))
    if o["horizon"] in (1, 3, 6) and o["label_reduce"] != "time_to_event":
        o["lead"] = draw(one_of([0, 0, 1]))
    splits = [
        {},
        {"split_at": {"eval": at(12), "test": at(30)}},
        {"split_by_sequence": {"train": 2, "eval": 1}},
        {"split_last": {"eval": 1, "test": 1}},
        {"split_last": {"eval": 3}},
    ]
    place = {"sequence_key": "k", "order_by": ["t", "n"], "features": ["x", "item"]}
    return {**o, **draw(one_of(splits)), **place, "allow_empty": True}


def expected_windows(rows, o):
    """Returns the windows of each split, as `bag` gives them."""
    found = {}
    for window in window_list(rows, o):
        found.setdefault(window["split"], []).append(window["example"])
    return {split: bag(examples) for split, examples in found.items()}


def window_list(rows, o):
    """Gives each window's `example` and `split`, its `history` rows, and those its label `used`."""
    log = pd.DataFrame(rows).astype({"y": float}).sort_values(["k", "n"], ignore_index=True)
    log["time"] = pd.to_datetime(log.t)
    steps = log.groupby("k").time.diff()
    longest = pd.Timedelta.max if o["max_gap"] == "none" else pd.Timedelta(o["max_gap"])
    begins = steps.isna() | (steps > longest)
    log["run"], log["time_delta"] = begins.cumsum(), steps.dt.total_seconds().mask(begins, 0.0)
    if o.get("end_is_event"):
        log["y"] = (log.groupby("k").cumcount(ascending=False) == 0).astype(float)
    windows = []
    for _, sequence in log.groupby("k"):
        found = [
            window
            for _, run in sequence.groupby("run")
            for place in range(len(run))
            if (window := _window(log, sequence, run, place, o))
        ]
        windows += _split_last(found, o)[-(o["max_windows"] or len(rows)) :]
    return windows


def _history(run, place, o):
    """The real rows of the history that ends at this place, or None if no window ends there."""
    ahead = o["horizon"] + o.get("lead", 0) if isinstance(o["horizon"], int) else 0
    history = run.iloc[place :: -o["dilation"]].head(o["length"]).iloc[::-1]
    first = (o.get("min_length", o["length"]) - 1) * o["dilation"]
    is_padded_run = o["short"] == "pad" and len(run) - 1 - ahead <= place < first
    if not is_padded_run and (place < first or (place - first) % o["shift"]):
        return None
    if o["lookback"]:
        history = history[history.time.iloc[-1] - history.time <= pd.Timedelta(o["lookback"])]
    return history if len(history) >= o.get("min_length", 1) else None


def _window(log, sequence, run, place, o):
    if (history := _history(run, place, o)) is None:
        return None
    end, how, horizon = run.iloc[place], o["label_reduce"], o["horizon"]
    how = "any" if how == "max" and o.get("end_is_event") else how
    if isinstance(horizon, str):
        deadline = end.time + pd.Timedelta(horizon)
        ahead = sequence[sequence.time.between(end.time, deadline, inclusive="right")]
        is_whole, times = deadline <= log.time.max(), [end.time + pd.Timedelta(1), deadline]
        bounds = end.time, deadline
        if o.get("end_is_event") and end.time == sequence.time.max():
            return None
    else:
        ahead = run.iloc[place + 1 + o.get("lead", 0) :].head(horizon) if horizon else history
        ahead = ahead.tail(1) if how == "last" and not horizon else ahead
        if not len(ahead):
            return None
        is_whole, times = len(ahead) >= horizon, ahead.time.iloc[[0, -1]]
        bounds = ahead.index[0] - 1, ahead.index[-1]

    events = ahead[ahead.y.fillna(0) != 0]
    used = ahead.tail(1) if how == "last" else ahead
    if how == "time_to_event" and len(events):
        used, is_whole = ahead.loc[: events.index[0]], True
    labels = log.y.dropna()
    marks_events = labels.max() <= 1 or (labels == 0).mean() >= 0.5
    is_log = isinstance(horizon, str) and (labels == 0).mean() < 0.1
    if (not is_log and (how == "any" or (how == "max" and marks_events))) or o.get("end_is_event"):
        is_whole |= len(events) > 0 and events.index[-1] == ahead.index[-1]
    needs_rows = how in ("last", "min", "max", "mean")
    is_missing = used.y.isna().any() or (needs_rows and not len(used))
    keeps = o.get("missing_targets") == "keep"
    if not is_whole or (is_missing and not keeps):
        return None

    split = "train"
    if o.get("split_by_sequence"):
        split = reference.split_of_key(end.k, o["split_by_sequence"])
    if boundaries := o.get("split_at"):
        begins, ends = (sum(t >= pd.Timestamp(b) for b in boundaries.values()) for t in times)
        if begins != ends:
            return None
        split = ["train", *boundaries][ends]

    label = NAN if is_missing else _label(used, events, end, how, horizon)
    in_time = isinstance(horizon, str)
    may_be_nan = keeps and (log.y.isna().any() or (needs_rows and in_time))
    is_float = may_be_nan or how == "mean" or (how == "time_to_event" and in_time)
    example = {**_inputs(history, o), "label": [float(label) if is_float else int(label)]}
    return {"split": split, "example": example, "history": history, "used": used, "at": bounds}


def _label(used, events, end, how, horizon):
    if how == "time_to_event" and isinstance(horizon, str):
        waited = events.time.iloc[0] - end.time if len(events) else pd.Timedelta(horizon)
        return waited.total_seconds()
    if how == "time_to_event":
        return events.index[0] - end.name if len(events) else horizon
    if how in ("any", "count"):
        return len(events) if how == "count" else min(len(events), 1)
    return used.y.iloc[-1] if how == "last" else used.y.agg(how)


def _inputs(history, o):
    padding = o["length"] - len(history)
    example = {
        "k": [history.k.iloc[0]],
        "window_start": [history.t.iloc[0]],
        "window_end": [history.t.iloc[-1]],
        "x": [NAN] * padding + history.x.tolist(),
        "item": [""] * padding + history["item"].tolist(),
    }
    if o["time_deltas"]:
        example["time_delta"] = [0.0] * padding + history.time_delta.tolist()
    if o["short"] != "drop" or o["lookback"]:
        example["window_mask"] = [0] * padding + [1] * len(history)
    return example


def _split_last(windows, o):
    """Gives each split the newest windows left, and drops those whose label meets theirs."""
    later = []
    for split, count in reversed(o.get("split_last", {}).items()):
        windows, taken = windows[:-count], windows[-count:]
        windows = [w for w in windows if all(w["at"][1] <= other["at"][0] for other in taken)]
        later = [{**window, "split": split} for window in taken] + later
    return windows + later
