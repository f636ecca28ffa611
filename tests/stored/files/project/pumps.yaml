# Written by `tfx-sequences init` from 330 rows. Check the guesses, then run it.
# The keys of data, windows, filter, normalize and resample are the components' options.
format_version: 1
name: pumps

data:
  input_base: pumps.csv
  # The columns, as they were read. To change one, set column_types.
  #   pump: text
  #   when: time
  #   flow: float
  #   Load (%): int
  #   state: text
  #   alarm: int

windows:
  sequence_key: [pump]  # A guess: no window mixes two of these.
  order_by: when  # A guess.
  max_gap: 1h  # 100.0% of steps are this long. No window crosses a longer one.
  length: 24  # Rows that the model sees.
  features: [flow, Load (%), alarm]
  horizon: 1  # Rows that it looks ahead.
  label: alarm  # A guess. Its last value in the horizon is the class; see label_reduce.
  label_name: label
  split_at: {eval: '2024-01-04T16:00:00Z'}  # The newest fifth of the rows.

# Takes each window's level out of its values. The model is told the level separately.
normalize:
  features: [flow, Load (%)]
  center: mean
  scale: null

# Repeats the rarer classes' training windows.
resample:
  label: label

task:
  label: label
  type: binary
  positive: 1  # The rarer class.
  # To forecast instead: type: forecast and target: a column, with windows.targets for
  # windows.label and label_name, and no resample.

model:
  hidden_units: [64]
  steps: 2000

# A model is pushed only if it beats its baseline, and meets any thresholds set here.
# thresholds:
#   recall: {min: 0.5}
