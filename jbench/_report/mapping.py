"""Records to and from the JSON objects that store them, field by field."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import cattrs
import numpy as np
from cattrs.cols import is_namedtuple, namedtuple_dict_structure_factory, namedtuple_dict_unstructure_factory

from jbench._report import fields
from jbench._runs.details import Curve, Details, Lines, Logs, ValidationCurves
from jbench._runs.table import Protocol
from jbench._runs.task import Task
from jbench._runs.tuning import ConfigScores, RateScores, Tuning

T = TypeVar("T")

# The fields that are stored under another name.
_KEYS: dict[type, dict[str, str]] = {
    Task: {"name": "track", "version": "track_version", "arguments": "track_arguments"},
    Protocol: {"seeds": "paired_seeds"},
    Tuning: {
        "config": "best_cfg",
        "configs": "per_seed_cfg",
        "rates": "per_seed_sweep",
        "settings": "pilot_sweep",
        "possible_gain": "allowance",
        "is_by_user": "tuned_by_user",
    },
    ConfigScores: {"config": "cfg", "scores": "per_seed"},
    RateScores: {"lrs": "lr", "scores": "score"},
    Details: {"training": "recipe", "described": "training", "progress": "validation_curve"},
    ValidationCurves: {"steps": "step", "scores": "per_seed"},
    Logs: {"steps": "step", "values": "per_seed"},
}
# The significant digits to which curves are stored, so that a report stays small.
_DIGITS: dict[type, int] = {Curve: 6, ValidationCurves: 7, Lines: 5, Logs: 6}
_READERS: dict[Any, Callable[[Any], Any]] = {
    float: fields.number,
    int: fields.count,
    bool: fields.flag,
    str: lambda value: fields.text(value) or None,
    np.ndarray: fields.series,
}

_converter = cattrs.Converter()


def record(kind: type[T], stored: Any) -> T | None:
    """The record that an object holds, or None if it lacks a field that has no default.

    A field of the wrong type counts as absent.
    """
    return _or_else(None, stored, kind)


def whole_record(kind: type[T], stored: dict[str, Any]) -> T:
    """Likewise, for an object that is known to have the fields without a default."""
    return _converter.structure(stored, kind)


def stored(value: Any, *left_out: str) -> Any:
    """A record as an object, without the fields `left_out`."""
    found = _converter.unstructure(value)
    return {key: item for key, item in found.items() if key not in left_out} if left_out else found


def _or_else(default: Any, value: Any, kind: Any) -> Any:
    try:
        return _converter.structure(value, kind)
    except (cattrs.BaseValidationError, AttributeError, TypeError, ValueError):
        return default


def _read(value: Any, kind: type) -> Any:
    if (found := _READERS[kind](value)) is None:
        raise ValueError(f"{value!r:.40} is no {kind.__name__}")
    return found


@_converter.register_structure_hook_factory(is_namedtuple)
def _reader(kind: Any) -> Any:
    lenient = {name: functools.partial(_or_else, default) for name, default in kind._field_defaults.items()}
    overrides = {
        name: cattrs.override(rename=_KEYS.get(kind, {}).get(name), struct_hook=lenient.get(name))
        for name in kind._fields
    }
    read = namedtuple_dict_structure_factory(kind, _converter, True, False, True, **overrides)

    def read_object(value: Any, _: type) -> Any:
        if not isinstance(value, Mapping):
            raise TypeError(f"{value!r:.40} is no object")
        return read(value, kind)

    return read_object


@_converter.register_unstructure_hook_factory(is_namedtuple)
def _writer(kind: Any) -> Any:
    overrides = {name: cattrs.override(rename=key) for name, key in _KEYS.get(kind, {}).items()}
    write = namedtuple_dict_unstructure_factory(kind, _converter, False, True, **overrides)
    return (lambda value: _rounded(write(value), _DIGITS[kind])) if kind in _DIGITS else write


def _rounded(value: Any, digits: int) -> Any:
    if isinstance(value, Mapping):
        return {key: _rounded(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(item, digits) for item in value]
    return float(f"{value:.{digits}g}") if isinstance(value, float) else value


for _kind in _READERS:
    _converter.register_structure_hook(_kind, _read)
_converter.register_unstructure_hook(np.ndarray, np.ndarray.tolist)
