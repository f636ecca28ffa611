from unittest import mock

import pytest

from tfx_sequences._src.report import drawing


@pytest.fixture(autouse=True, scope="module")
def skip_drawing():
    """Drawing a report's charts takes longer than the rest of a small run. `../report` tests it."""
    with mock.patch.object(drawing, "svg", return_value="<svg></svg>"):
        yield
