format_version: 1
name: load
data: {input_base: meters.csv, timezone: Europe/Berlin}
windows:
  sequence_key: meter
  order_by: time
  max_gap: 1h
  length: 6
  features: [load, temp]
  calendar: [hour]
  targets: [load]
  horizon: 3
  split_at: {eval: -40h}
filter: {module_file: cold.py}
normalize: {features: [load, temp]}
task: {type: forecast, target: load, quantiles: [0.1, 0.9]}
model: {hidden_units: [4], steps: 300, batch_size: 16, learning_rate: 0.02}
thresholds:
  mae: {max: 4}
