format_version: 1
name: forecast
data: {input_base: pumps.csv}
windows:
  sequence_key: pump
  order_by: when
  max_gap: 1h
  length: 6
  features: [flow, Load (%)]
  targets: [flow]
  horizon: 3
  split_at: {eval: -30h}
normalize:
  features: [flow, Load (%)]
  scope: batch
  batch_key: pump
  fill_missing: 0
task: {type: forecast, target: flow}
model: {hidden_units: [4], steps: 300, batch_size: 16, learning_rate: 0.02}
thresholds:
  mae: {max: 3}
