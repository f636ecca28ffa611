"""The examples in the docs run and print what the docs say, and the links lead somewhere."""

import codeop
import re

import numpy as np
import pytest
from tfx import v1 as tfx

import tfx_sequences as tfxs
from tests.support import ROOT, pages
from tests.support.lab import write_records
from tests.support.stock_pipelines import BEAM

README = ROOT / "README.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
# `scripts/check-install.sh` runs the tutorial, and test_daily_spans.py the one command of a guide.
GUIDES = [
    page for page in PAGES if page.parent.name == "guides" and "```python" in page.read_text()
]


def name_of(page):
    return str(page.relative_to(ROOT))


def with_marks(page):
    trains = page.stem in ("maintenance", "next-item")
    return pytest.param(page, marks=[pytest.mark.extended] if trains else [])


@pytest.mark.parametrize("page", list(map(with_marks, GUIDES)), ids=name_of)
def test_a_guides_examples_print_what_it_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages.run(pages.examples_of(page))


def test_the_readme_solves_the_five_problems():
    *problems, _ = pages.examples_of(README)
    assert [bool(problem.output) for problem in problems] == [True] * 5
    pages.run(problems)


def test_the_trainer_in_the_readme_and_in_its_guide_is_the_example_that_is_run():
    module = (ROOT / "examples" / "trainer.py").read_text()
    for page in (README, ROOT / "docs" / "guides" / "own-trainer.md"):
        assert re.search(r"^def run_fn.*?(?=^```)", page.read_text(), re.S | re.M)[0] in module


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
    example_gen = tfx.components.ImportExampleGen(str(tmp_path / "in"))
    names = pages.run(pages.examples_of(README)[-1:], {"example_gen": example_gen})
    nodes = [names[name] for name in ("example_gen", "windows", "scaled", "balanced")]
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "mlmd.db"))
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline("p", str(tmp_path), store, nodes, beam_pipeline_args=BEAM)
    )
    (uri,) = (tmp_path / "Oversampler" / "examples").iterdir()
    labels = [int(window["label"][0]) for window in tfxs.data.read_examples(uri, "train")]
    assert (labels.count(0), labels.count(1)) == (19, 10)


def test_the_tutorials_examples_can_be_pasted_at_pythons_prompt():
    for example in pages.examples_of(ROOT / "docs/tutorial.md"):
        pending = []
        for line in example.code.splitlines() if example.language == "python" else ():
            pending.append(line)
            if codeop.compile_command("\n".join(pending)):
                pending.clear()
        assert not pending


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
