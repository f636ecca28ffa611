format_version: 1
name: own
data: {input_base: pumps.csv}
windows:
  sequence_key: pump
  order_by: when
  length: 6
  features: [flow, Load (%)]
  label: alarm
  horizon: 1
  split_at: {eval: -30h}
normalize: {features: [flow], scope: batch, batch_key: pump}
resample: {label: label, weight_feature: weight}
task: {type: binary}
model:
  ignore: [Load (%)]
  preprocessing_fn: own_functions.preprocessing_fn
  run_fn: own_functions.run_fn
