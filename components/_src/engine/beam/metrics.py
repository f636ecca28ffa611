"""Shows the main counters as Beam metrics. Reports do not use those, which count retries."""

from apache_beam.metrics import Metrics

from tfx_sequences._src.engine.counters import Counters

NAMESPACE = "tfx_sequences"

_SHOWN = ("files", "rows_in", "rows_out", "dropped")


def count(counters: Counters) -> None:
    """Adds to counters such as `rows_in_train` and `dropped_duplicate_rows`."""
    for path, amount in counters.counts.items():
        if path[0] in _SHOWN:
            Metrics.counter(NAMESPACE, "_".join(path)).inc(amount)
