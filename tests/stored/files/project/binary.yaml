format_version: 1
name: binary
data: {input_base: pumps.csv}
windows:
  sequence_key: pump
  order_by: when
  max_gap: 1h
  length: 6
  features: [flow, Load (%)]
  targets: [alarm]
  horizon: 2
  split_at: {eval: -30h}
filter: {module_file: light_load.py}
normalize:
  features: [flow]
resample: {label: alarm_soon}
task: {type: binary, label: alarm_soon}
model: {hidden_units: [], steps: 60, batch_size: 16, learning_rate: 0.02}
kubeflow:
  storage: /data/pumps
  claim: pump-data
  nodes:
    "*": {cpu: 2, memory: 8Gi}
    Trainer:
      node_selector: {pool: gpu}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      volumes: {another-claim: /mnt/more}
      secrets: {my-secret: {mount: /secret, env: {TOKEN: key-in-the-secret}}}
      retries: 5
