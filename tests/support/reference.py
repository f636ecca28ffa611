"""A reference implementation in plain Python, a row at a time, that shares no package code."""

import hashlib
import math
from decimal import ROUND_HALF_UP, Decimal

import numpy as np

NAN = float("nan")
REDUCERS = {"any": lambda v: int(any(v)), "min": min, "max": max, "sum": sum, "mean": np.mean}


def runs_of(rows, max_gap):
    runs = [[]]
    for before, row in zip([None, *rows], rows, strict=False):
        if before and max_gap != "none" and row["t"] - before["t"] > max_gap:
            runs.append([])
        runs[-1].append(row)
    return runs


def cut(run, length, shift=1, dilation=1, lead=0, horizon=0, align="start", short="drop"):
    """Each window as (history, future) places in the run. Padding is negative."""
    span = (length - 1) * dilation + 1 + lead + horizon
    spare = len(run) - span
    starts = range(spare % shift if align == "end" else 0, spare + 1, shift)
    if align == "clock":
        starts = range(spare + 1)
    if spare < 0 and short == "pad" and len(run) > lead + horizon:
        starts = [spare]
    for start in starts:
        history = [start + i * dilation for i in range(length)]
        yield history, list(range(start + span - horizon, start + span))


def split_of_key(key, weights):
    digest = hashlib.sha256(str(key).encode()).digest()
    tickets = [name for name in sorted(weights) for _ in range(weights[name])]
    return tickets[int.from_bytes(digest[:8], "big") % len(tickets)]


def trimmed(rows, o):
    """Without the rows before the first that has a value, and after the last."""
    names = [*o["features"], *o.get("known_future", []), *o.get("targets", []), o.get("label")]
    filled = [i for i, row in enumerate(rows) if any(row.get(n) is not None for n in names)]
    if not filled:
        return []
    return rows[filled[0] : None if o.get("may_go_on") else filled[-1] + 1]


def windows(rows, o):
    """Windows by split, for rows of `id`, `t`, a float `x` and an integer `n`. None is missing."""
    shape = ("length", "shift", "dilation", "lead", "horizon", "align", "short")
    gappy = any(row["n"] is None for row in rows)
    result = {}
    for key in {row["id"] for row in rows}:
        ordered = sorted((row for row in rows if row["id"] == key), key=lambda row: row["t"])
        found = [
            window(run, history, future, o, gappy)
            for run in runs_of(trimmed(ordered, o), o["max_gap"])
            for history, future in cut(run, **{name: o[name] for name in shape})
        ]
        for split, example in [w for w in found if w][-(o["max_windows"] or len(rows)) :]:
            result.setdefault(split, []).append(example)
    return result


def window(run, history, future, o, gappy):
    real = [i for i in history if i >= 0]
    if o["align"] == "clock" and run[real[-1]]["t"] % (o["shift"] * o["max_gap"]):
        return None
    reduced = o.get("label_reduce", "last") != "last"
    label_rows = (future or real)[0 if reduced else -1 :] if o.get("label") else []
    predicted_rows = future or label_rows or real[-1:]

    split = "train"
    if o.get("split_by_sequence"):
        split = split_of_key(run[0]["id"], o["split_by_sequence"])
    if o.get("split_at"):
        names = ["train", *sorted(o["split_at"], key=o["split_at"].get)]
        periods = {sum(run[i]["t"] >= at for at in o["split_at"].values()) for i in predicted_rows}
        if len(periods) > 1:
            return None
        split = names[periods.pop()]

    used = [run[i][name] for name in o.get("targets", []) for i in future]
    used += [run[i][o["label"]] for i in label_rows]
    keeps_targets = o.get("missing_targets") == "keep"
    if None in used and not keeps_targets:
        return None
    inputs = [run[i][name] for name in o["features"] for i in real]
    inputs += [run[i][name] for name in o.get("known_future", []) for i in future]
    if o["missing"] == "drop" and None in inputs:
        return None

    def typed(name, values, keeps):
        as_float = name == "x" or (keeps and gappy)
        return [(NAN if v is None else float(v)) if as_float else v or 0 for v in values]

    def value(name, i):
        earlier = run[: i + 1] if o["missing"] == "ffill" else run[i : i + 1]
        return next((row[name] for row in reversed(earlier) if row[name] is not None), None)

    example = {
        "id": [run[0]["id"]],
        "window_start": [run[real[0]]["t"]],
        "window_end": [run[real[-1]]["t"]],
    }
    for name in o.get("known_future", []):
        values = [value(name, i) for i in future]
        example[f"known_{name}"] = typed(name, values, o["missing"] != "drop")
    for name in o["features"]:
        values = [value(name, i) if i >= 0 else None for i in history]
        example[name] = typed(name, values, o["missing"] != "drop")
    for name in o.get("targets", []):
        example[f"future_{name}"] = typed(name, [run[i][name] for i in future], keeps_targets)
    if o["short"] == "pad":
        example["window_mask"] = [int(i >= 0) for i in history]
    if label_rows:
        values = typed(o["label"], [run[i][o["label"]] for i in label_rows], keeps_targets)
        label = REDUCERS[o["label_reduce"]](values) if reduced else values[-1]
        if keeps_targets and (gappy if o["label"] == "n" else o["x_is_gappy"]):
            label = NAN if any(map(math.isnan, values)) else float(label)
        example["label"] = [label]
    return split, example


def class_counts(before, ratio, undersample):
    def nearest(value):
        return int(value.to_integral_value(ROUND_HALF_UP))

    ratio = Decimal(str(ratio))
    if undersample:
        return {c: min(n, nearest(min(before.values()) / ratio)) for c, n in before.items()}
    return {c: max(n, nearest(max(before.values()) * ratio)) for c, n in before.items()}


def statistics(values, center, scale, min_scale=0):
    x = np.array([v for v in values if math.isfinite(v)], np.float64)
    if not len(x):
        return 0.0, max(1.0, min_scale)
    centers = {"mean": x.mean(), "median": np.median(x), "min": x.min(), "max": x.max()}
    centers.update({"first": x[0], "last": x[-1], None: 0.0})
    scales = {
        "std": x.std() * (x.max() > x.min()),
        "range": np.ptp(x),
        "iqr": np.quantile(x, 0.75) - np.quantile(x, 0.25),
        "mad": np.median(np.abs(x - np.median(x))),
        "mean_abs": np.abs(x).mean(),
        "max_abs": np.abs(x).max(),
        None: 1.0,
    }
    return centers[center], max(scales[scale] or 1.0, min_scale)
