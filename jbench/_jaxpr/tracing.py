"""Tracing a user's code afresh, and reading facts off the trace."""

import contextlib
import itertools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
from jax.interpreters import partial_eval

from jbench._jaxpr.walk import PyTree, equations, shape_of

Context = Callable[[], contextlib.AbstractContextManager[None]]
OVERHEAD = "jbench_overhead"  # the scope of what jbench itself computes before and after the training

# JAX caches traces by function identity, so a jitted helper or a scan body keeps the old value of a
# global that has since changed. This context is part of that cache's key: a new value makes every
# lookup miss, and leaves the caller's own compiled functions alone.
_GENERATION = jax.make_user_context()
_GENERATIONS, _RETRACES = itertools.count(1), itertools.count(1)
_KEPT_GENERATIONS = 64  # JAX keeps the traces of each, 1 to 2 MB, and can only be told to drop all it has
_LOCK = threading.RLock()  # Flax's interceptors and users' ideas need not be thread-safe


def fresh_traces(precision: str = "highest") -> Context:
    """A context, to be entered any number of times, that shares no trace with any earlier one."""
    generation = next(_GENERATIONS)
    if generation % _KEPT_GENERATIONS == 0:
        with _LOCK:
            jax.clear_caches()

    @contextlib.contextmanager
    def context() -> Iterator[None]:
        with _LOCK, _GENERATION(generation), jax.default_matmul_precision(precision):
            yield

    return context


def without_kept_traces() -> Any:
    """A block in which even a jitted function runs its Python again."""
    return _GENERATION(-next(_RETRACES))


def leaves_read(fn: Callable[[PyTree], PyTree], tree: PyTree) -> list[bool]:
    """For each array in `tree`, whether `fn(tree)` depends on it."""
    jaxpr = jax.make_jaxpr(fn)(tree).jaxpr
    return partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][-len(jax.tree.leaves(tree)) :]


def broadcasts_to(shape: tuple[int, ...], fn: Callable[[], Any], operands: set[tuple[int, ...]]) -> bool:
    """Whether `fn` broadcasts two arrays, each the size of one of `operands`, up to `shape`."""
    sizes = set(map(math.prod, operands))
    return any(
        len(eqn.invars) == 2
        and eqn.primitive.name != "dot_general"
        and [shape_of(out) for out in eqn.outvars] == [shape]
        and all(math.prod(shape_of(atom)) in sizes for atom in eqn.invars)
        for eqn in equations(jax.make_jaxpr(fn)())
    )
