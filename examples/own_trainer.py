"""Stock TFX around our components, and a Keras model of your own. Which pumps are about to fail?

    tfx pipeline create --engine=local --pipeline-path=own_trainer.py
    tfx run create --engine=local --pipeline-name=own-trainer

It reads the CSV files in `data`, with the columns pump, time, temp, load and fault, and writes to
`output`. Both are under the current folder.
"""

from pathlib import Path

from tfx import v1 as tfx

import tfx_sequences as tfxs

OUTPUT = Path("output").absolute()
READINGS = ["temp", "load"]


def create_components(data, serving):
    rows = tfx.components.CsvExampleGen(input_base=data)
    windows = tfxs.SequenceWindower(
        examples=rows.outputs["examples"],
        sequence_key="pump",
        order_by="time",
        max_gap="1h",
        features=READINGS,
        length=24,
        label="fault",
        label_reduce="any",
        horizon=3,
        split_at={"eval": "-3d"},
    )
    scaled = tfxs.BatchNormalizer(examples=windows.outputs["examples"], features=READINGS)
    balanced = tfxs.Oversampler(examples=scaled.outputs["examples"], label="label")
    trainer = tfx.components.Trainer(
        examples=balanced.outputs["examples"],
        module_file=str(Path(__file__).with_name("trainer.py")),
    )
    folder = tfx.proto.PushDestination.Filesystem(base_directory=serving)
    pusher = tfx.components.Pusher(
        model=trainer.outputs["model"],
        push_destination=tfx.proto.PushDestination(filesystem=folder),
    )
    return [rows, windows, scaled, balanced, trainer, pusher]


if __name__ == "__main__":
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline(
            pipeline_name="own-trainer",
            pipeline_root=str(OUTPUT / "artifacts"),
            metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
                str(OUTPUT / "metadata.db")
            ),
            components=create_components(str(Path("data").absolute()), str(OUTPUT / "serving")),
            beam_pipeline_args=[
                "--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",
                "--sdk_container_image=unused",  # Or TFX builds a package of itself for each step.
            ],
        )
    )
