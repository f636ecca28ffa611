"""Records which eval windows a refitted model has learnt from, so that it is not scored on them."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tfx_sequences._src.columnar.columns import Table
from tfx_sequences._src.io.examples_folder import DataFile
from tfx_sequences._src.options.window import END
from tfx_sequences.pipeline._src.config.scoring import ScoringOptions
from tfx_sequences.pipeline._src.counting import scan_features
from tfx_sequences.pipeline._src.evaluation.slices import OVERALL, by_sequence
from tfx_sequences.pipeline._src.tasks.window_times import mean_steps, times_of


def _by_digest(windows: Table, key: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yields a digest of each sequence's key, with the indices of its windows."""
    for sequence, rows in list(by_sequence(windows, key)) or [(OVERALL, np.arange(windows.rows))]:
        spelt = json.dumps([value for _, value in sequence])
        yield hashlib.sha256(spelt.encode()).hexdigest()[:16], rows


def last_ends(files: Iterable[DataFile], scoring: ScoringOptions) -> dict[str, float]:
    """Returns when each sequence's last window ends. Without times, that is as late as can be."""

    def of_table(windows: Table) -> list[tuple[str, float]]:
        ends = np.nan_to_num(times_of(windows), nan=np.finfo(float).max)
        return [(name, ends[rows].max()) for name, rows in _by_digest(windows, key)]

    key = scoring.sequence_key
    found = sorted(pair for some in scan_features(files, [END, *key], of_table) for pair in some)
    return {name: float(end) for name, end in found}


def are_new(windows: Table, learnt: Mapping[str, float], scoring: ScoringOptions) -> np.ndarray:
    """Marks the windows whose horizon shares no row with that of one in `last_ends`."""
    ends, until = times_of(windows), np.empty(windows.rows)
    for name, rows in _by_digest(windows, scoring.sequence_key):
        until[rows] = learnt.get(name, -np.inf)
    steps = np.nan_to_num(mean_steps(windows, scoring))
    # Months differ in length, so half a step is allowed for.
    horizons = scoring.horizon_seconds or steps * max(scoring.horizon - 0.5, 0)
    return np.isinf(until) | ((ends > until) & (ends >= until + horizons))
