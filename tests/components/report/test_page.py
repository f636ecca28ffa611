"""The pages of real reports, with their charts drawn."""

import xml.etree.ElementTree

import pytest

import tfx_sequences as tfxs
from tests.support.lab import NAN, series

TIMES = {
    "integers": [1, 2, 3, 7, 8],
    "nanoseconds": [2**60 + step for step in (1, 2, 3, 7, 8)],
    "floats": [0.5, 1.5, 2.5, 6.5, 7.5],
    "text": [f"2024-01-0{day}T00:00:00Z" for day in (1, 2, 3, 7, 8)],
    "a single time": [5],
    "a single day": ["2024-01-01"],
}


def charts(result):
    """Parses each SVG of a page, and returns the texts in it."""
    sources = [part.partition("</svg>")[0] for part in result.html.split("<svg")[1:]]
    wrapped = (f'<svg xmlns:xlink="xlink"{source}</svg>' for source in sources)
    return [set(xml.etree.ElementTree.fromstring(source).itertext()) for source in wrapped]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("kind", TIMES)
def test_a_timeline_is_drawn_for_any_kind_of_time_and_any_key(lab, kind):
    times = TIMES[kind]
    rows = [{"id": "$a$ <ü>", "t": time, "v": 1.0} for time in times]
    result = lab.window(
        rows,
        sequence_key="id",
        length=1,
        max_gap="1d" if isinstance(times[0], str) else 1,
        split_at={"eval": times[-1]},
        allow_empty=True,
    )
    texts = set().union(*charts(result))
    assert any("$a$ <ü>" in text for text in texts)
    assert ("gap" in texts) == (len(times) > 1)


def test_the_charts_of_other_components_are_drawn_with_missing_values(lab):
    rows = [{"y": int(n < 4), "v": [n / 2, NAN, n * 1.5]} for n in range(12)]
    assert charts(lab.oversample(rows, label="y", method="smote"))
    assert "BatchNormalizer" in lab.normalize(rows).html
    assert "Regridder" in lab.run(tfxs.Regridder, series([1.0, NAN]), order_by="t", step=1).html


def test_the_page_stays_small_with_many_sequences(lab):
    result = lab.window(
        [{"id": i, "t": 1, "v": 1} for i in range(5000)], sequence_key="id", length=1
    )
    assert "Timeline of 20 of 5,000 sequences" in result.html
    assert len(result.html) < 30_000
