"""The Python examples in the release's docs still print what they did."""

import re

import pytest
from tfx import v1 as tfx

from tests.stored.support import STORED

EXAMPLE = re.compile(r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```", re.DOTALL)
EXAMPLES = {
    f"{page.stem}-{number}": found
    for page in sorted((STORED / "docs").iterdir())
    for number, found in enumerate(EXAMPLE.findall(page.read_text()))
}


def test_every_example_is_found():
    assert len(EXAMPLES) == 9


@pytest.mark.extended
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_it_did(name, tmp_path, monkeypatch, capsys):
    code, output = EXAMPLES[name]
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})
    # No release has promised an order of examples.
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(output.splitlines())


def test_the_front_page_still_makes_its_components():
    code = (STORED / "docs" / "front-page.md").read_text().strip("`\n").removeprefix("python")
    names = {"example_gen": tfx.components.ImportExampleGen("rows")}
    exec(code, names)
    made = [names[name].id for name in ("windows", "scaled", "balanced")]
    assert made == ["SequenceWindower", "BatchNormalizer", "Oversampler"]
