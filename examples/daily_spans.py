"""Three days of readings, windowed as they arrive, with a late row and a corrected one.

Run it with a new folder to work in: `python examples/daily_spans.py daily`.
"""

import json
import sys
from pathlib import Path

from tfx import v1 as tfx

import tfx_sequences as tfxs


def hours(day: int, without: int | None = None) -> list[str]:
    return [f"pump,2024-05-0{day}T{h:02d}:00,{day + h / 4}" for h in range(24) if h != without]


DELIVERIES = {
    1: hours(1, without=10),
    2: [*hours(2), "pump,2024-05-01T10:00,3.5"],  # The row that was missing.
    3: [*hours(3), "pump,2024-05-02T05:00,9.5"],  # Another value than the day before.
}


def pipeline(folder: Path, eval_from: str) -> tfx.dsl.Pipeline:
    spans = tfx.proto.Input(splits=[tfx.proto.Input.Split(name="all", pattern="span-{SPAN}/*")])
    today = tfxs.TableExampleGen(input_base=folder / "data", input_config=spans)

    # Enough spans to hold a window, and the neighbours of any row that may come late.
    three = tfx.proto.RangeConfig(rolling_range=tfx.proto.RollingRange(num_spans=3))
    recent = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.SpanRangeStrategy,
        config={"range_config": three},
        examples=tfx.dsl.Channel(
            type=today.outputs["examples"].type, producer_component_id=today.id
        ),
    ).with_id("recent_spans")
    recent.add_upstream_node(today)

    windows = tfxs.SequenceWindower(
        examples=today.outputs["examples"],
        history=recent.outputs["examples"],
        sequence_key="device",
        order_by="time",
        max_gap="1h",
        length=3,
        targets="load",
        horizon=1,
        ties="latest",
        split_at={"eval": tfx.dsl.experimental.RuntimeParameter("eval_from", str, eval_from)},
    )

    # On the first day this finds nothing, and statistics are fitted. All days then share them.
    fitted = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.LatestArtifactStrategy,
        report=tfx.dsl.Channel(
            type=tfxs.Report, producer_component_id="BatchNormalizer", output_key="report"
        ),
    ).with_id("fitted_statistics")
    scaled = tfxs.BatchNormalizer(
        examples=windows.outputs["examples"],
        features="load",
        scope="batch",
        statistics=fitted.outputs["report"],
    )

    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(folder / "mlmd.db"))
    nodes = [today, recent, windows, fitted, scaled]
    return tfx.dsl.Pipeline("daily", str(folder / "out"), store, nodes)


def main(folder: Path) -> None:
    for day, rows in DELIVERIES.items():
        table = folder / "data" / f"span-{day}" / "readings.csv"
        table.parent.mkdir(parents=True)
        table.write_text("\n".join(["device,time,load", *rows]))

        eval_from = f"2024-05-0{day}T18:00"
        tfx.orchestration.LocalDagRunner().run(pipeline(folder, eval_from))

        runs = (folder / "out" / "SequenceWindower" / "report").iterdir()
        newest = max(runs, key=lambda run: int(run.name))
        report = json.loads((newest / "report.json").read_text())
        written, history = report["rows_out"], report["figures"]["history"]
        print(
            f"day {day}: {written['train']} train and {written['eval']} eval windows;",
            f"{history['windows_left_to_earlier_runs']} left to earlier runs;",
            f"{history['corrected_rows']} corrected row(s)",
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
