"""Says which model a run's figures are of, and how far they can be trusted."""

from collections.abc import Iterator, Mapping
from typing import Any


def describe_run(report: Mapping[str, Any]) -> list[str]:
    """Returns sentences for the terminal and the page, given the other keys of a run's report."""
    return [*_of_model(report), *_of_figures(report), *_of_previous(report)]


def _of_model(report: Mapping[str, Any]) -> Iterator[str]:
    networks, (first, *_) = report["networks"], report["metrics"].values()
    chosen = [name for name, network in networks.items() if network["is_chosen"]]
    if why := report["baseline_won"]:
        yield (
            f"The baseline has won, so the model is only that: {first['baseline_is']}. The "
            f"best that {len(networks)} networks gave was set aside. {why}"
        )
    elif len(networks) > 1:
        kept = f"the average of {', '.join(chosen)}" if len(chosen) > 1 else chosen[0]
        yield f"Of {len(networks)} networks that were tried, the model is {kept}."


def _of_figures(report: Mapping[str, Any]) -> Iterator[str]:
    has_test = bool(report.get("test_metrics"))
    unseen = "A test split gives unseen figures, and for a split in time so does a backtest."
    unseen = "The test windows are unseen." if has_test else unseen
    if report["tuned_on_eval"] and not report["baseline_won"]:
        yield f"The eval split has chosen this model, so its figures flatter it. {unseen}"
    elif report["calibrated_on_eval"]:
        yield f"The quantiles were calibrated on the eval split, so they fit it too well. {unseen}"
    if report["refitted"]:
        yield (
            "The eval figures are of the model that has learnt from the train split. The pushed "
            f"one was trained again on train and eval{', and has the test figures' * has_test}."
        )


def _of_previous(report: Mapping[str, Any]) -> Iterator[str]:
    previous = report["previous"] or {}
    if previous.get("windows", report["eval_examples"]) < report["eval_examples"]:
        yield (
            f"The last pushed model has learnt from all but {previous['windows']:,} eval windows. "
            f"On those, its {next(iter(report['metrics'])).replace('_', ' ')} is "
            f"{previous['value']:.3g}, and this one's is {previous['new_value']:.3g}."
        )
