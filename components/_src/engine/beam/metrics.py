"""Shows a tally's main counts as Beam metrics. Reports use the tally, since these count retries."""

from apache_beam.metrics import Metrics

from tfx_sequences._src.engine.tally import Tally

NAMESPACE = "tfx_sequences"

_SHOWN = ("files", "rows_in", "rows_out", "dropped")


def count(tally: Tally) -> None:
    """Adds to counters such as `rows_in_train` and `dropped_duplicate_rows`."""
    for path, amount in tally.counts.items():
        if path[0] in _SHOWN:
            Metrics.counter(NAMESPACE, "_".join(path)).inc(amount)
