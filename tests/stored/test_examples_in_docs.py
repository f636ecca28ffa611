"""The Python examples in the release's docs still print what they did."""

import pytest
from tfx import v1 as tfx

from tests.stored.support import STORED
from tests.support import pages

EXAMPLES = {
    f"{page.stem}-{number}": found
    for page in sorted((STORED / "docs").iterdir())
    for number, found in enumerate(e for e in pages.examples_of(page) if e.output)
}


def test_every_example_is_found():
    assert len(EXAMPLES) == 9


@pytest.mark.extended
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_it_did(name, tmp_path, monkeypatch, capsys):
    _, code, output = EXAMPLES[name]
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})
    printed = capsys.readouterr().out
    if name == "sequence-windower-0":  # The changelog says that the order of windows has changed.
        printed, output = sorted(printed.splitlines()), sorted(output.splitlines())
    assert printed == output


def test_the_front_page_still_makes_its_components():
    code = (STORED / "docs" / "front-page.md").read_text().strip("`\n").removeprefix("python")
    names = {"example_gen": tfx.components.ImportExampleGen("rows")}
    exec(code, names)
    made = [names[name].id for name in ("windows", "scaled", "balanced")]
    assert made == ["SequenceWindower", "BatchNormalizer", "Oversampler"]
