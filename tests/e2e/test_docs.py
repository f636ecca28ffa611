"""Each Python example that is followed by its output must print just that."""

import re

import numpy as np
import pytest
from tfx import v1 as tfx

import tfx_sequences as tfxs
from tests.support import ROOT
from tests.support.lab import write_records
from tests.support.stock_pipelines import BEAM

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = {
    f"{page.stem}-{number}": found
    for page in PAGES
    for number, found in enumerate(
        re.findall(
            r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```", page.read_text(), re.DOTALL
        )
    )
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_prints_what_its_page_says(name, tmp_path, monkeypatch, capsys):
    code, output = EXAMPLES[name]
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out == output


def test_the_readme_adds_the_components_to_a_pipeline(tmp_path):
    start = "2024-08-30T00:00"
    rows = [
        {
            "device": "a",
            "time": f"{np.datetime64(start) + 60 * h}",
            "temp": h / 2,
            "load": 1.0,
            "fault": int(h == 30),
        }
        for h in range(96)
    ]
    write_records(tmp_path / "in" / "rows.gz", rows)
    names = {"example_gen": tfx.components.ImportExampleGen(str(tmp_path / "in"))}
    exec(re.search(r"```python\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1], names)
    nodes = [names[name] for name in ("example_gen", "windows", "scaled", "balanced")]
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "mlmd.db"))
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline("p", str(tmp_path), store, nodes, beam_pipeline_args=BEAM)
    )
    (uri,) = (tmp_path / "Oversampler" / "examples").iterdir()
    labels = [int(window["label"][0]) for window in tfxs.data.read_examples(uri, "train")]
    assert (labels.count(0), labels.count(1)) == (19, 10)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
