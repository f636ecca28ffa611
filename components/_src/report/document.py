"""Creates, stores, reads and summarises `report.json`."""

import json
import os
from collections.abc import Mapping
from typing import Any

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.formats import versions
from tfx_sequences._src.io import filesystem
from tfx_sequences._src.report.page import render
from tfx_sequences._version import __version__

JSON_NAME, HTML_NAME = "report.json", "report.html"
SAMPLE_OF = "sample_of"  # The key of the total count of windows, if a step saw only a sample.


def new_report(component: str, **parts: Any) -> dict[str, Any]:
    return {
        "format_version": versions.REPORT.version,
        "package_version": __version__,
        "component": component,
        **parts,
    }


def write_report(uri: str, report: Mapping[str, Any], attachments: Mapping[str, Any]) -> None:
    filesystem.make_folder(uri)
    for name, content in {**attachments, JSON_NAME: report}.items():
        filesystem.write(os.path.join(uri, name), json.dumps(content, indent=1, allow_nan=False))
    filesystem.write(os.path.join(uri, HTML_NAME), render(report))


def read_report(uri: str) -> dict[str, Any]:
    content = filesystem.read(path := os.path.join(uri, JSON_NAME))
    try:
        report = json.loads(content)
    except ValueError:
        raise DataError(
            f"{path} is cut off or damaged. Run the pipeline again without its cache, as "
            "`tfx-sequences run --no-cache` does."
        ) from None
    versions.REPORT.check(report, f"the report in {uri}")
    return report


def describe_drops(dropped: Mapping[str, int]) -> str:
    reasons = [f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.items()]
    return f"dropped {', '.join(reasons) or 'nothing'}"


def describe_rows(rows: Mapping[str, int]) -> str:
    return ", ".join(f"{split} {count:,}" for split, count in rows.items())


def summary(report: Mapping[str, Any]) -> str:
    rows_in, dropped = sum(report["rows_in"].values()), describe_drops(report["dropped"])
    total = report.get("figures", {}).get(SAMPLE_OF)
    sample = f", a sample of {total:,}" if total else ""
    return f"{rows_in:,} in{sample}; out: {describe_rows(report['rows_out'])}; {dropped}"
