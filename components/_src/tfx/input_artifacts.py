"""Chooses which of a component's input Examples artifacts it reads, and finds their files."""

import logging
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from tfx import types
from tfx.components.util import examples_utils

from tfx_sequences._src.errors import DataError
from tfx_sequences._src.io import commits, examples_folder, filesystem, globs

# TFX's runners write to <node>/<output>/<execution>, and add /<index> if that holds several.
_OUTPUT_URI = re.compile(
    r"(?P<output>(?P<node>.*)/(?!\d+/)(?P<key>[^/]+))/(?P<execution>\d+)(/\d+)?/?"
)

_logger = logging.getLogger("tfx_sequences")


class _Origin(NamedTuple):
    """The output of a node that an artifact came from, and a number that grows from run to run."""

    output: str
    execution: int


def span_and_version(artifact: types.Artifact) -> tuple[int, int]:
    def read(name: str) -> int:
        return int(artifact.get_custom_property(name) or getattr(artifact, name))

    return read("span"), read("version")


def newest(given: Sequence[types.Artifact]) -> list[types.Artifact]:
    """Keeps the newest version of each span, and of that, the last output of each node."""
    versions = dict(sorted(map(span_and_version, given)))
    current = {a.uri: a for a in given if span_and_version(a) in versions.items()}
    origins = {uri: _origin(artifact) for uri, artifact in current.items()}
    last = {
        (span_and_version(current[uri]), origin.output): origin.execution
        for uri, origin in sorted(origins.items(), key=lambda item: item[1].execution)
    }
    chosen = []
    for uri, artifact in current.items():
        if origins[uri].execution == last[span_and_version(artifact), origins[uri].output]:
            chosen.append(artifact)
        else:
            _logger.warning(
                "%s is not read: its node has since written span %d, version %d again.",
                uri,
                *span_and_version(artifact),
            )
    return chosen


def other_spans(
    history: Sequence[types.Artifact], current: Sequence[types.Artifact]
) -> list[types.Artifact]:
    """Selects what to read of a history, in which a resolver also includes the current span."""
    versions = dict(map(span_and_version, current))
    uris = {artifact.uri for artifact in current}
    outputs = {(span_and_version(artifact), _origin(artifact).output) for artifact in current}
    later = max((span_and_version(artifact)[0] for artifact in history), default=0)
    others = []
    for artifact in history:
        span, version = span_and_version(artifact)
        if artifact.uri in uris or ((span, version), _origin(artifact).output) in outputs:
            continue
        wanted = versions.get(span, version)
        if version == wanted:
            others.append(artifact)
        elif version > wanted:
            raise DataError(
                f"examples is version {wanted} of span {span}, but history holds its version "
                f"{version}. Pass the newest version as examples."
            )
        elif later > max(versions):
            raise DataError(
                f"version {wanted} of span {span} replaces version {version}, which the windows of "
                f"later spans such as {later} may hold. Run span {span} and each later one again, "
                "with only the spans before it as history. Or deliver the corrected rows in a new "
                'span, with ties="latest".'
            )
    return newest(others)


def deliveries(
    current: Sequence[types.Artifact], history: Sequence[types.Artifact]
) -> dict[str, examples_folder.Delivery]:
    """Returns each artifact's place among all the spans, by its URI."""
    newest_first = sorted(set(map(span_and_version, [*current, *history])), reverse=True)
    ages = {delivered: age for age, delivered in enumerate(newest_first)}
    return {
        artifact.uri: examples_folder.Delivery(ages[span_and_version(artifact)], is_history)
        for is_history, artifacts in ((False, current), (True, history))
        for artifact in artifacts
    }


def _origin(artifact: types.Artifact) -> _Origin:
    """Infers an artifact's producer. Most runners reveal it only through the path they chose."""
    if artifact.is_external:  # Imported folders such as data/2023 and data/2024 are no reruns.
        return _Origin(artifact.uri, 0)
    producer = artifact.producer_component
    place = _OUTPUT_URI.fullmatch(artifact.uri)
    if place and (
        place["key"].endswith("examples") or filesystem.exists(f"{place['node']}/.system")
    ):
        return _Origin(f"{producer} {place['output']}", int(place["execution"]))
    if producer:
        return _Origin(f"{artifact.pipeline_name} {producer}", artifact.id)
    return _Origin(artifact.uri, 0)


def split_files(artifact: types.Artifact, split: str) -> list[str]:
    """Lists the files of a split, and raises an error if some are missing."""
    uri = artifact.uri
    if artifact.has_custom_property(examples_utils.CUSTOM_SPLIT_PATTERN_PROPERTY_NAME):
        (pattern,) = examples_utils.get_split_file_patterns([artifact], split)
        return _matching(uri, pattern.removeprefix(uri).lstrip("/"))
    # The folders themselves decide: an imported artifact's metadata often says nothing of it.
    for folder in (examples_folder.split_folder(uri, split), os.path.join(uri, split)):
        if (
            filesystem.exists(folder)
            or os.path.basename(folder) in commits.CommittedView(uri).new_folders
        ):
            return examples_folder.files_in(folder)
    raise DataError(f"{uri} has no folder for its split {split!r}. {examples_folder.RECOVERY}")


def _matching(uri: str, pattern: str) -> list[str]:
    """Lists the files of a split pattern. Only a shard that it would match counts as missing."""
    parts = [part for part in pattern.split("/") if part]

    def is_wanted(path: str) -> bool:
        names = path.removeprefix(uri).lstrip("/").split("/")
        return globs.matches("/".join(parts), "/".join(names[: len(parts)]))  # Or its folder does.

    view = commits.CommittedView(uri)
    paths = view.listing(filesystem.matching(uri, pattern), is_wanted)
    examples_folder.check_shards(os.path.join(uri, pattern), paths, is_wanted)
    return view.locate(paths)
