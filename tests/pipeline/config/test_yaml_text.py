"""A config's text stays as it is typed, whatever YAML 1.1 would make of it."""

import pytest

from tfx_sequences import OptionError
from tfx_sequences.pipeline import load_config

CONFIG = """
name: 2024
data:
  input_base: {0}
  sheet: {0}
  missing_values: [{0}]
  fill_missing: {{{0}: {0}}}
  column_types: {{{0}: text}}
windows:
  order_by: t
  sequence_key: {0}
  features: [v]
  label: y
  {1}
resample: {{label: label, counts: {{{0}: 5}}}}
task: {{type: binary, positive: {0}}}
kubeflow: {{nodes: {{Trainer: {{node_selector: {{pool: {0}}}}}}}}}
"""
WINDOWS = "length: 3\n  split_at: {eval: 5}"


@pytest.fixture
def load(tmp_path):
    def run(text="a", windows=WINDOWS):
        (tmp_path / "p.yaml").write_text(CONFIG.format(text, windows))
        return load_config(tmp_path / "p.yaml")

    return run


@pytest.mark.parametrize(
    "text",
    [
        *("01234", "010", "12:30", "1:30.5", "2024_01", "0x1F", "0b11", "+5", "-0", "2024"),
        *("1.10", "1.0", "1e3", "1.0e+3", ".5", "5.", ".inf", ".NaN"),
        *("no", "On", "true", "False", "2024-01-05", "2024-13-45", "2024-01-05 10:00:00", "="),
    ],
)
def test_text_stays_as_typed_as_a_value_an_item_and_a_key(load, text):
    config = load(text)
    data, windows = config.data, config.windows
    assert (config.name, data.input_base, data.sheet) == ("2024", text, text)
    assert data.missing_values == windows.sequence_key == (text,)
    assert (data.fill_missing, data.column_types) == ({text: text}, {text: "text"})
    assert (config.task.positive, config.resample.counts) == (text, {text: 5})
    assert config.kubeflow.nodes["Trainer"].node_selector == {"pool": text}


@pytest.mark.parametrize("text", ["null", "NULL", "~"])
def test_null_unsets_an_option_but_is_text_in_a_list_or_as_a_key(load, tmp_path, text):
    path = tmp_path / "null.yaml"
    path.write_text(CONFIG.replace("input_base: {0}", "input_base: a").format(text, WINDOWS))
    config = load_config(path)
    assert (config.data.sheet, config.windows.sequence_key) == (None, ())
    assert (config.data.missing_values, config.data.fill_missing) == ((text,), {text: text})
    assert config.task.positive == text


def test_numbers_are_decimal_and_flags_take_yes(load):
    given = "length: 010\n  max_gap: 0.50\n  shuffle: yes\n  split_at: {eval: -1_000, test: 0100}"
    windows = load(windows=given).windows
    assert (windows.length, windows.max_gap, windows.shuffle) == (10, 0.5, True)
    assert windows.split_at == {"eval": -1000, "test": 100}


def test_a_time_of_day_is_no_number(load):
    with pytest.raises(OptionError, match="max_gap='1:30': should be a positive number"):
        load(windows=WINDOWS + "\n  max_gap: 1:30")
