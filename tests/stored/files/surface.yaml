# What version 0.1.0 offered. Never edit this file: see ../README.md.
names:
  tfx_sequences: [BatchNormalizer, DataError, Error, FilterMapper, OptionError, Oversampler, Report, SequenceWindower,
    TableExampleGen, __version__]
  tfx_sequences.beam: [Block, FilterMap, Normalize, Oversample, ReadExamples, Reported, ToBlocks, ToDicts,
    Window, WriteExamples]
  tfx_sequences.data: [filter_map, filter_values, from_records, normalize, oversample, py_filter_map,
    read_examples, rebalance, window, write_examples]
  tfx_sequences.ops: [Normalized, denormalize, normalize, normalize_features]
  tfx_sequences.layers: [Denormalize, Normalize]
  tfx_sequences.batch_normalizer: [BatchNormalizer]
  tfx_sequences.filter_mapper: [FilterMapper]
  tfx_sequences.oversampler: [Oversampler]
  tfx_sequences.sequence_windower: [SequenceWindower]
  tfx_sequences.table_example_gen: [TableExampleGen]
  tfx_sequences.pipeline: [Config, create_pipeline, load_config, load_example]
  tfx_sequences.pipeline.examples.weather: [label_dry_hours]
  tfx_sequences.kubeflow: [KubeflowDagRunner, KubeflowDagRunnerConfig]
  tfx_sequences.kubeflow.entrypoint: []
bases:
  tfx_sequences.BatchNormalizer: [tfx.dsl.components.base.base_beam_component.BaseBeamComponent]
  tfx_sequences.DataError: [tfx_sequences.Error]
  tfx_sequences.Error: [builtins.ValueError]
  tfx_sequences.FilterMapper: [tfx.dsl.components.base.base_beam_component.BaseBeamComponent]
  tfx_sequences.OptionError: [tfx_sequences.Error]
  tfx_sequences.Oversampler: [tfx.dsl.components.base.base_beam_component.BaseBeamComponent]
  tfx_sequences.Report: [tfx.types.Artifact]
  tfx_sequences.SequenceWindower: [tfx.dsl.components.base.base_beam_component.BaseBeamComponent]
  tfx_sequences.TableExampleGen: [tfx.dsl.components.base.base_beam_component.BaseBeamComponent]
  tfx_sequences.beam.FilterMap: [apache_beam.PTransform]
  tfx_sequences.beam.Normalize: [apache_beam.PTransform]
  tfx_sequences.beam.Oversample: [apache_beam.PTransform]
  tfx_sequences.beam.ReadExamples: [apache_beam.PTransform]
  tfx_sequences.beam.Reported: [builtins.tuple]
  tfx_sequences.beam.ToBlocks: [apache_beam.PTransform]
  tfx_sequences.beam.ToDicts: [apache_beam.PTransform]
  tfx_sequences.beam.Window: [apache_beam.PTransform]
  tfx_sequences.beam.WriteExamples: [apache_beam.PTransform]
  tfx_sequences.ops.Normalized: [builtins.tuple]
  tfx_sequences.layers.Denormalize: [keras.layers.Layer]
  tfx_sequences.layers.Normalize: [keras.layers.Layer]
  tfx_sequences.pipeline.Config: [pydantic.BaseModel]
  tfx_sequences.kubeflow.KubeflowDagRunner: [tfx.orchestration.tfx_runner.TfxRunner]
members:
  tfx_sequences.BatchNormalizer: [EXECUTOR_SPEC, SPEC_CLASS]
  tfx_sequences.FilterMapper: [EXECUTOR_SPEC, SPEC_CLASS]
  tfx_sequences.Oversampler: [EXECUTOR_SPEC, SPEC_CLASS]
  tfx_sequences.Report: [TYPE_NAME]
  tfx_sequences.SequenceWindower: [EXECUTOR_SPEC, SPEC_CLASS]
  tfx_sequences.TableExampleGen: [DRIVER_CLASS, EXECUTOR_SPEC, SPEC_CLASS]
  tfx_sequences.beam.Block: [from_dicts, from_records, to_dicts, to_records]
  tfx_sequences.beam.FilterMap: [expand, with_report]
  tfx_sequences.beam.Normalize: [expand, with_report]
  tfx_sequences.beam.Oversample: [expand, with_report]
  tfx_sequences.beam.ReadExamples: [expand]
  tfx_sequences.beam.Reported: [blocks, report]
  tfx_sequences.beam.ToBlocks: [expand]
  tfx_sequences.beam.ToDicts: [expand]
  tfx_sequences.beam.Window: [expand, with_report]
  tfx_sequences.beam.WriteExamples: [expand]
  tfx_sequences.ops.Normalized: [center, scale, values]
  tfx_sequences.layers.Denormalize: [call]
  tfx_sequences.layers.Normalize: [call, get_config]
  tfx_sequences.pipeline.Config: [check_without, parse]
  tfx_sequences.kubeflow.KubeflowDagRunner: [run, set_exit_handler]
signatures:
  tfx_sequences.BatchNormalizer:
    positional: []
    required: [examples, features]
    defaults:
      schema: null
      allow_empty: false
      max_record_bytes: 268435456
      center: mean
      scale: std
      op: subtract
      scope: window
      min_scale: 0.0
      fill_missing: null
      reference: null
      fit_split: train
      batch_key: []
      max_batch_keys: 100000
  tfx_sequences.FilterMapper:
    positional: []
    required: [examples]
    defaults: {schema: null, allow_empty: false, max_record_bytes: 268435456, per_example: false, fn: null,
      module_file: null}
  tfx_sequences.Oversampler:
    positional: []
    required: [examples]
    defaults:
      schema: null
      allow_empty: false
      max_record_bytes: 268435456
      ratio: 1.0
      undersample: false
      counts: null
      seed: 0
      repeats: null
      label: null
      weight_feature: null
      splits: [train]
      max_classes: 10000
      max_copies: 1000000
      max_output_bytes: 1000000000000
  tfx_sequences.SequenceWindower:
    positional: []
    required: [examples, length, order_by]
    defaults:
      schema: null
      allow_empty: false
      max_record_bytes: 268435456
      shift: 1
      dilation: 1
      sequence_key: []
      align: start
      max_gap: null
      max_windows: null
      features: null
      static_features: []
      targets: []
      horizon: 0
      lead: 0
      label: null
      label_reduce: last
      label_name: label
      short: drop
      ties: error
      missing: keep
      missing_targets: drop
      split_at: null
      split_by_sequence: null
      max_window_values: 10000000
      max_output_bytes: 1000000000000
  tfx_sequences.TableExampleGen:
    positional: []
    required: [input_base]
    defaults:
      input_config: null
      range_config: null
      allow_empty: false
      max_record_bytes: 268435456
      column_types: {}
      column_names: []
      file_name_feature: null
      file_format: null
      encoding: null
      delimiter: null
      skip_rows: null
      decimal: null
      day_first: null
      missing_values: null
  tfx_sequences.beam.Block:
    positional: [split]
    required: [split]
    defaults: {}
  tfx_sequences.beam.Block.from_dicts:
    positional: [examples, split]
    required: [examples]
    defaults: {split: train}
  tfx_sequences.beam.Block.from_records:
    positional: [records, split]
    required: [records]
    defaults: {split: train}
  tfx_sequences.beam.Block.to_dicts:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.Block.to_records:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.FilterMap:
    positional: [fn]
    required: [fn]
    defaults: {}
  tfx_sequences.beam.FilterMap.with_report:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.Normalize:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.Normalize.with_report:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.Oversample:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.Oversample.with_report:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.ReadExamples:
    positional: [uri, splits]
    required: [uri]
    defaults: {splits: null, max_record_bytes: 268435456}
  tfx_sequences.beam.Reported:
    positional: [blocks, report]
    required: [blocks, report]
    defaults: {}
  tfx_sequences.beam.ToBlocks:
    positional: [split]
    required: []
    defaults: {split: train}
  tfx_sequences.beam.ToDicts:
    positional: [label]
    required: []
    defaults: {label: null}
  tfx_sequences.beam.Window:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.Window.with_report:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.beam.WriteExamples:
    positional: [uri]
    required: [uri]
    defaults: {}
  tfx_sequences.data.filter_map:
    positional: [dataset, fn]
    required: [dataset, fn]
    defaults: {}
  tfx_sequences.data.filter_values:
    positional: [dataset, predicate]
    required: [dataset, predicate]
    defaults: {}
  tfx_sequences.data.from_records:
    positional: [records]
    required: [records]
    defaults: {}
  tfx_sequences.data.normalize:
    positional: [dataset]
    required: [dataset]
    defaults: {features: null, reference: null}
  tfx_sequences.data.oversample:
    positional: [dataset, repeats]
    required: [dataset, repeats]
    defaults: {mix: 1}
  tfx_sequences.data.py_filter_map:
    positional: [dataset, fn, output_signature]
    required: [dataset, fn, output_signature]
    defaults: {}
  tfx_sequences.data.read_examples:
    positional: [uri, split]
    required: [uri, split]
    defaults: {max_record_bytes: 268435456}
  tfx_sequences.data.rebalance:
    positional: [dataset, label]
    required: [dataset, label]
    defaults: {ratio: 1.0, undersample: false, counts: null, seed: 0}
  tfx_sequences.data.window:
    positional: [dataset, length]
    required: [dataset, length]
    defaults: {key: null, shift: 1, dilation: 1}
  tfx_sequences.data.write_examples:
    positional: [records_by_split, uri]
    required: [records_by_split, uri]
    defaults: {}
  tfx_sequences.ops.Normalized:
    positional: [values, center, scale]
    required: [values, center, scale]
    defaults: {}
  tfx_sequences.ops.denormalize:
    positional: [values, center, scale]
    required: [values, center, scale]
    defaults: {}
  tfx_sequences.ops.normalize:
    positional: [values]
    required: [values]
    defaults: {reference: null, mask: null}
  tfx_sequences.ops.normalize_features:
    positional: [batch, features]
    required: [batch, features]
    defaults: {reference: null, statistics: null}
  tfx_sequences.layers.Denormalize:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.layers.Denormalize.call:
    positional: [inputs]
    required: [inputs]
    defaults: {}
  tfx_sequences.layers.Normalize:
    positional: []
    required: []
    defaults: {reference: null}
  tfx_sequences.layers.Normalize.call:
    positional: [values, real]
    required: [values]
    defaults: {real: null}
  tfx_sequences.layers.Normalize.get_config:
    positional: []
    required: []
    defaults: {}
  tfx_sequences.pipeline.Config.check_without:
    positional: [values, pending]
    required: [values, pending]
    defaults: {}
  tfx_sequences.pipeline.Config.parse:
    positional: [values]
    required: [values]
    defaults: {}
  tfx_sequences.pipeline.create_pipeline:
    positional: [config]
    required: [config]
    defaults: {output_dir: null}
  tfx_sequences.pipeline.load_config:
    positional: [source]
    required: [source]
    defaults: {}
  tfx_sequences.pipeline.load_example:
    positional: [name]
    required: [name]
    defaults: {}
  tfx_sequences.pipeline.examples.weather.label_dry_hours:
    positional: [windows]
    required: [windows]
    defaults: {}
  tfx_sequences.kubeflow.KubeflowDagRunner:
    positional: [config, output_dir, output_filename]
    required: [config]
    defaults: {output_dir: null, output_filename: pipeline.yaml}
  tfx_sequences.kubeflow.KubeflowDagRunner.run:
    positional: [pipeline, parameter_values, write_out]
    required: [pipeline]
    defaults: {parameter_values: null, write_out: true}
  tfx_sequences.kubeflow.KubeflowDagRunner.set_exit_handler:
    positional: [exit_handler]
    required: [exit_handler]
    defaults: {}
  tfx_sequences.kubeflow.KubeflowDagRunnerConfig:
    positional: []
    required: [image]
    defaults:
      backend: kfp
      gpus: 0
      gpu_type: null
      nodes: null
      modules: []
options:
  data:
    taken_by: [tfx_sequences.TableExampleGen]
    required: []
    defaults:
      allow_empty: false
      max_record_bytes: 268435456
      column_types: {}
      column_names: []
      file_name_feature: null
      file_format: null
      encoding: null
      delimiter: null
      skip_rows: null
      decimal: null
      day_first: null
      missing_values: null
    choices:
      column_types:
      - {column: int}
      - {column: float}
      - {column: bool}
      - {column: time}
      - {column: text}
      - {column: epoch_s}
      - {column: epoch_ms}
      file_format: [csv, jsonl, parquet, null]
      decimal: [., ',', null]
  windows:
    taken_by: [tfx_sequences.SequenceWindower, tfx_sequences.beam.Window]
    required: [length, order_by]
    defaults:
      allow_empty: false
      max_record_bytes: 268435456
      shift: 1
      dilation: 1
      sequence_key: []
      align: start
      max_gap: null
      max_windows: null
      features: null
      static_features: []
      targets: []
      horizon: 0
      lead: 0
      label: null
      label_reduce: last
      label_name: label
      short: drop
      ties: error
      missing: keep
      missing_targets: drop
      split_at: null
      split_by_sequence: null
      max_window_values: 10000000
      max_output_bytes: 1000000000000
    choices:
      align: [start, end]
      label_reduce: [last, any, min, max, sum, mean]
      short: [drop, pad]
      ties: [error, dedupe, keep]
      missing: [keep, ffill, drop, error]
      missing_targets: [drop, keep, error]
  filter:
    taken_by: [tfx_sequences.FilterMapper]
    required: []
    defaults: {allow_empty: false, max_record_bytes: 268435456, per_example: false, fn: null, module_file: null}
    choices: {}
  map:
    taken_by: [tfx_sequences.beam.FilterMap]
    required: []
    defaults: {allow_empty: false, max_record_bytes: 268435456, per_example: false}
    choices: {}
  normalize:
    taken_by: [tfx_sequences.BatchNormalizer, tfx_sequences.beam.Normalize]
    required: [features]
    defaults:
      allow_empty: false
      max_record_bytes: 268435456
      center: mean
      scale: std
      op: subtract
      scope: window
      min_scale: 0.0
      fill_missing: null
      reference: null
      fit_split: train
      batch_key: []
      max_batch_keys: 100000
    choices:
      center: [mean, median, min, max, first, last, null]
      scale: [std, range, iqr, mad, mean_abs, max_abs, null]
      op: [subtract, add]
      scope: [window, batch]
  formula:
    taken_by: [tfx_sequences.ops.normalize, tfx_sequences.ops.normalize_features, tfx_sequences.data.normalize,
      tfx_sequences.layers.Normalize]
    required: []
    defaults: {center: mean, scale: std, op: subtract, scope: window, min_scale: 0.0, fill_missing: null}
    choices:
      center: [mean, median, min, max, first, last, null]
      scale: [std, range, iqr, mad, mean_abs, max_abs, null]
      op: [subtract, add]
      scope: [window, batch]
  resample:
    taken_by: [tfx_sequences.Oversampler, tfx_sequences.beam.Oversample]
    required: []
    defaults:
      allow_empty: false
      max_record_bytes: 268435456
      ratio: 1.0
      undersample: false
      counts: null
      seed: 0
      repeats: null
      label: null
      weight_feature: null
      splits: [train]
      max_classes: 10000
      max_copies: 1000000
      max_output_bytes: 1000000000000
    choices: {}
channels:
  TableExampleGen:
    inputs: {}
    outputs: {examples: Examples, report: tfx_sequences.Report}
  SequenceWindower:
    inputs: {input_examples: Examples, schema: Schema}
    outputs: {examples: Examples, report: tfx_sequences.Report}
  FilterMapper:
    inputs: {input_examples: Examples, schema: Schema}
    outputs: {examples: Examples, report: tfx_sequences.Report}
  BatchNormalizer:
    inputs: {input_examples: Examples, schema: Schema}
    outputs: {examples: Examples, report: tfx_sequences.Report}
  Oversampler:
    inputs: {input_examples: Examples, schema: Schema}
    outputs: {examples: Examples, report: tfx_sequences.Report}
commands:
  init:
    positional: [DATA]
    required: {}
    defaults:
      --output: null
      --option: []
  run:
    positional: [CONFIG]
    required: {}
    defaults: {--example: null, --output-dir: null}
  show:
    positional: [PATH]
    required: {}
    defaults: {--examples: 3}
  predict:
    positional: [CONFIG, TABLE]
    required: {}
    defaults: {--example: null, --model: null, --output-dir: null}
  compile:
    positional: [CONFIG]
    required:
      --backend: [kfp, vertex]
      --image: ['7']
      --output: ['7']
    defaults: {--example: null, --gpus: 0}
  submit:
    positional: [FILE]
    required:
      --host: ['7']
    defaults:
      --namespace: null
      --experiment: Default
      --pipeline-root: null
      --param: []
      --wait: false
      --timeout: null
configs:
  least:
    given:
      name: least
      data: {input_base: rows.csv}
      windows:
        order_by: [t]
        length: 2
        label: y
        horizon: 1
        split_at: {eval: -1d}
      task: {type: binary}
    loaded:
      format_version: 1
      name: least
      data:
        allow_empty: false
        max_record_bytes: 268435456
        column_types: {}
        column_names: []
        file_name_feature: null
        file_format: null
        encoding: null
        delimiter: null
        skip_rows: null
        decimal: null
        day_first: null
        missing_values: null
        input_base: rows.csv
        input_config: null
        range_config: null
      windows:
        allow_empty: false
        max_record_bytes: 268435456
        length: 2
        shift: 1
        dilation: 1
        order_by: [t]
        sequence_key: []
        align: start
        max_gap: null
        max_windows: null
        features: null
        static_features: []
        targets: []
        horizon: 1
        lead: 0
        label: y
        label_reduce: last
        label_name: label
        short: drop
        ties: error
        missing: keep
        missing_targets: drop
        split_at: {eval: -1d}
        split_by_sequence: null
        max_window_values: 10000000
        max_output_bytes: 1000000000000
      filter: null
      normalize: null
      resample: null
      task: {type: binary, label: label, positive: '1', target: null}
      model:
        hidden_units: [64]
        steps: 2000
        batch_size: 128
        learning_rate: 0.003
        seed: 0
        mixed_precision: false
        checkpoint_steps: 500
        ignore: []
        preprocessing_fn: null
        run_fn: null
      thresholds: {}
      beam_args: []
      kubeflow:
        data: null
        storage: null
        claim: tfx-sequences-data
        gpu_type: null
        beam_args: null
        nodes: {}
  most:
    given:
      name: most
      data:
        input_base: rows.csv
        input_config:
          splits:
          - {name: train, pattern: '*'}
      windows:
        order_by: [t]
        length: 2
        label: y
        horizon: 1
        split_at: {eval: -1d}
      task: {type: binary}
      filter: {fn: tfx_sequences.pipeline.examples.weather.label_dry_hours}
      normalize:
        features: [v]
      resample: {label: y}
      thresholds:
        recall: {}
      kubeflow:
        nodes:
          Trainer:
            tolerations:
            - {}
            secrets:
              token: {}
          Pusher: {}
    loaded:
      format_version: 1
      name: most
      data:
        allow_empty: false
        max_record_bytes: 268435456
        column_types: {}
        column_names: []
        file_name_feature: null
        file_format: null
        encoding: null
        delimiter: null
        skip_rows: null
        decimal: null
        day_first: null
        missing_values: null
        input_base: rows.csv
        input_config:
          splits:
          - {name: train, pattern: '*'}
        range_config: null
      windows:
        allow_empty: false
        max_record_bytes: 268435456
        length: 2
        shift: 1
        dilation: 1
        order_by: [t]
        sequence_key: []
        align: start
        max_gap: null
        max_windows: null
        features: null
        static_features: []
        targets: []
        horizon: 1
        lead: 0
        label: y
        label_reduce: last
        label_name: label
        short: drop
        ties: error
        missing: keep
        missing_targets: drop
        split_at: {eval: -1d}
        split_by_sequence: null
        max_window_values: 10000000
        max_output_bytes: 1000000000000
      filter: {allow_empty: false, max_record_bytes: 268435456, per_example: false, fn: tfx_sequences.pipeline.examples.weather.label_dry_hours,
        module_file: null}
      normalize:
        allow_empty: false
        max_record_bytes: 268435456
        center: mean
        scale: std
        op: subtract
        scope: window
        min_scale: 0.0
        fill_missing: null
        features: [v]
        reference: null
        fit_split: train
        batch_key: []
        max_batch_keys: 100000
      resample:
        allow_empty: false
        max_record_bytes: 268435456
        ratio: 1.0
        undersample: false
        counts: null
        seed: 0
        repeats: null
        label: y
        weight_feature: null
        splits: [train]
        max_classes: 10000
        max_copies: 1000000
        max_output_bytes: 1000000000000
      task: {type: binary, label: label, positive: '1', target: null}
      model:
        hidden_units: [64]
        steps: 2000
        batch_size: 128
        learning_rate: 0.003
        seed: 0
        mixed_precision: false
        checkpoint_steps: 500
        ignore: []
        preprocessing_fn: null
        run_fn: null
      thresholds:
        recall: {min: null, max: null}
      beam_args: []
      kubeflow:
        data: null
        storage: null
        claim: tfx-sequences-data
        gpu_type: null
        beam_args: null
        nodes:
          Trainer:
            cpu: null
            memory: null
            node_selector: {}
            tolerations:
            - {key: '', operator: Equal, value: '', effect: ''}
            volumes: {}
            secrets:
              token:
                mount: null
                env: {}
            retries: null
          Pusher:
            cpu: null
            memory: null
            node_selector: {}
            tolerations: []
            volumes: {}
            secrets: {}
            retries: null
config_choices:
  metrics_by_task:
    binary: [average_precision, recall, precision]
    multiclass: [balanced_accuracy, accuracy]
    forecast: [mae, rmse]
  toleration:
    operator: [Equal, Exists]
    effect: ['', NoSchedule, PreferNoSchedule, NoExecute]
entry_point_flags: [--task, --input]
