"""Makes Beam remember two results that it otherwise works out again for every transform.

They are nearly half the time of a stock component, such as StatisticsGen, on a few rows. Importing
this module is enough. Commands that start a new Python run Beam as it is.
"""

import types
import weakref

from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms import core

_arguments_of, _view_as = core.get_function_args_defaults, PipelineOptions.view_as
_ARGUMENTS, _VIEWS = weakref.WeakKeyDictionary(), weakref.WeakKeyDictionary()


def _remembered_arguments(function):
    """Beam inspects every method of every DoFn, each time that it looks for state or timers."""
    if not isinstance(function, types.MethodType):
        return _arguments_of(function)
    if function.__func__ not in _ARGUMENTS:
        _ARGUMENTS[function.__func__] = _arguments_of(function)
    names, defaults = _ARGUMENTS[function.__func__]
    return list(names), list(defaults)


def _remembered_view(options, kind):
    """A new view builds an argument parser. An old one is as good, since views share values."""
    views = _VIEWS.setdefault(options, {})
    if kind not in views or views[kind]._all_options is not options._all_options:
        views[kind] = _view_as(options, kind)
    return views[kind]


core.get_function_args_defaults, PipelineOptions.view_as = _remembered_arguments, _remembered_view
