"""Forwards the names that have moved."""
# ruff: noqa: F401

import operator

from tfx_sequences._src.tables.inference.readings import ColumnReading as Reading
from tfx_sequences._src.tables.inference.readings import Observation
from tfx_sequences._src.tables.inference.readings import infer_readings as decide
from tfx_sequences._src.tables.inference.readings import merge_observations as condensed

declared_types = operator.attrgetter("declared_types")
