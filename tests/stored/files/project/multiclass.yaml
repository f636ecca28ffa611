format_version: 1
name: multiclass
data: {input_base: pumps.csv}
windows:
  sequence_key: pump
  static_features: [pump]
  order_by: when
  length: 6
  features: [flow]
  label: state
  horizon: 1
  split_at: {eval: -30h}
normalize: {features: [flow], center: last, scale: null}
resample: {label: label, undersample: true}
task: {type: multiclass}
model: {hidden_units: [], steps: 100, batch_size: 16, learning_rate: 0.02}
