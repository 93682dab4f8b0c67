"""A name for a traced program that holds within one version of JAX, and costs far less than lowering it."""

import enum
import functools
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jbench._jaxpr.properties import digest, is_foreign
from jbench._jaxpr.walk import Jaxpr, opened
from jbench._support import internals

_PLAIN = (int, float, complex, str, type(None), np.dtype, np.generic, enum.Enum)
# Only differentiation reads these, and a program is not differentiated again.
_RULES = ("jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees")


class _OpaqueError(Exception):
    """Its lowering may run a user's code."""


def fingerprint(jaxpr: Jaxpr) -> str | None:
    """Equal only for programs that lower alike. None if that cannot be told from the program."""
    try:
        return hashlib.sha256("\0".join([repr(jax.config.values), *_items(jaxpr)]).encode()).hexdigest()
    except _OpaqueError:
        return None


def _items(closed: Jaxpr) -> Iterator[str]:
    jaxpr = opened(closed)
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> str:
        if isinstance(atom, Literal):
            return f"{_text(atom.aval)}={digest(atom.val).hex()}"
        if atom in numbers:
            return str(numbers[atom])
        numbers[atom] = len(numbers)
        return f"{numbers[atom]}:{_text(atom.aval)}"

    yield repr([list(map(digest, getattr(closed, "consts", ()))), [*map(name, jaxpr.constvars)]])
    yield repr([*map(name, jaxpr.invars)])
    for eqn in jaxpr.eqns:
        if is_foreign(eqn):
            raise _OpaqueError
        yield repr((eqn.primitive.name, [*map(name, eqn.invars)], [*map(name, eqn.outvars)], eqn.ctx))
        for key in sorted(eqn.params.keys() - _RULES):
            yield key
            yield from _parameter(eqn.params[key])
    yield repr([*map(name, jaxpr.outvars)])


@functools.lru_cache(maxsize=4096)
def _text(aval: Any) -> str:
    return repr(aval)


def _parameter(value: Any) -> Iterator[str]:
    if isinstance(value, _PLAIN):
        yield repr(value)
    elif setting := internals.jax_setting(value):
        yield setting
    elif isinstance(value, tuple):
        yield f"{type(value).__name__} of {len(value)}"
        for item in value:
            yield from _parameter(item)
    elif hasattr(opened(value), "eqns"):
        yield from _items(value)
    else:
        raise _OpaqueError
