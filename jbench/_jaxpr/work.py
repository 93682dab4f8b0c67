"""Counting the floating-point operations of a traced program."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jbench._jaxpr.properties import LAPACK, is_foreign, is_opaque, lowered_alone
from jbench._jaxpr.walk import Jaxpr, bound, children, equations, interpret, opened, shape_of

_LOOP_TRIPS = 100  # the guess, before it runs, for a loop whose length depends on its data
_ELEMENTWISE = 8  # an elementwise result takes about as long as this many operations of a matrix product
_MOVES = {
    *("broadcast_in_dim", "concatenate", "convert_element_type", "copy", "dynamic_slice", "gather", "iota"),
    *("pad", "reshape", "rev", "select_n", "slice", "split", "squeeze", "stop_gradient", "transpose"),
    *("new_ref", "get", "swap", "freeze"),
}


def operations(eqn: Any) -> float:
    """The arithmetic in one equation. A multiply-add is two, and moving data is none."""
    name, first = eqn.primitive.name, shape_of(eqn.invars[0]) if eqn.invars else ()
    size = sum(math.prod(shape_of(out)) for out in eqn.outvars)
    if name == "dot_general":
        return 2 * size * math.prod(first[axis] for axis in eqn.params["dimension_numbers"][0][0])
    if name == "conv_general_dilated":
        # Taps that meet the zeros between a dilated input's values are no work.
        kernel = shape_of(eqn.invars[1])
        taps = math.prod(kernel) / kernel[eqn.params["dimension_numbers"].rhs_spec[0]]
        return 2 * size * taps / math.prod(eqn.params["lhs_dilation"])
    if name == "ragged_dot_general":
        return _ragged_product(eqn)
    if name in LAPACK:
        return 4 * size * min(first[-2:])
    if name in ("fft", "sort"):
        return (5 if name == "fft" else 1) * size * math.log2(max(2, first[-1]))
    if name.startswith(("scatter", "dynamic_update")):
        return math.prod(shape_of(eqn.invars[2 if name.startswith("scatter") else 1]))
    if is_foreign(eqn) and not is_opaque(eqn):
        return (lowered_alone(eqn).cost_analysis() or {}).get("flops", 0)
    is_float = any(jnp.issubdtype(getattr(v.aval, "dtype", bool), jnp.inexact) for v in eqn.invars)
    return max(size, math.prod(first)) if is_float and name not in _MOVES else 0


def _ragged_product(eqn: Any) -> float:
    """Each entry of the left side meets the free axes of one group of the right side."""
    numbers = eqn.params["ragged_dot_dimension_numbers"]
    (_, contracted), (_, batched) = numbers.dot_dimension_numbers
    taken = {*contracted, *batched, *numbers.rhs_group_dimensions}
    free = [size for axis, size in enumerate(shape_of(eqn.invars[1])) if axis not in taken]
    return 2 * math.prod(shape_of(eqn.invars[0])) * math.prod(free)


def effort(eqn: Any) -> float:
    """Roughly its time on a CPU, in operations of a matrix product. It only sizes calls."""
    name = eqn.primitive.name
    if name in ("dot_general", "conv_general_dilated", *LAPACK):
        return operations(eqn) * (10 if name == "conv_general_dilated" else 1)
    return _ELEMENTWISE * sum(math.prod(shape_of(out)) for out in eqn.outvars)


def total(jaxpr: Jaxpr, cost: Callable[[Any], float] = operations, trips: int = _LOOP_TRIPS) -> float:
    """The sum over a program, with each loop as often as it turns and each branch at its dearer side.

    A loop whose length depends on its data is taken to make this many `trips`.
    """
    return sum(of_equation(eqn, cost, trips) for eqn in opened(jaxpr).eqns)


def has_open_loop(jaxpr: Jaxpr) -> bool:
    """Whether it holds a loop whose length is known only by running it."""
    return any(eqn.primitive.name == "while" for eqn in equations(jaxpr))


def counted(jaxpr: Jaxpr, arguments: Sequence[Any]) -> Any:
    """`total`, with such loops run on these arguments. Inside a scan, its first turn stands for all."""
    if not has_open_loop(jaxpr):
        return total(jaxpr)
    counts = []

    def apply(eqn: Any, operands: list[Any]) -> Any:
        counts.append(_counted(eqn, operands))
        return bound(eqn, operands)

    interpret(jaxpr, arguments, apply)
    return sum(counts, 0.0)


def of_equation(eqn: Any, cost: Callable[[Any], float], trips: int = _LOOP_TRIPS) -> float:
    """With the programs that are nested in it."""
    name = eqn.primitive.name
    if not (inner := [total(child, cost, trips) for child in children(eqn)]) or name.startswith(
        ("scatter", "reduce")
    ):
        return cost(eqn)
    if name in ("cond", "custom_linear_solve"):
        return max(inner)
    return sum(inner) * (trips if name == "while" else eqn.params.get("length", 1))


def _counted(eqn: Any, operands: list[Any]) -> Any:
    name, nested = eqn.primitive.name, children(eqn)
    if name == "while":
        test, body = eqn.params["cond_jaxpr"], eqn.params["body_jaxpr"]
        first, second = eqn.params["cond_nconsts"], eqn.params["cond_nconsts"] + eqn.params["body_nconsts"]

        def turn(both: tuple[list[Any], Any]) -> tuple[list[Any], Any]:
            given = operands[first:second] + both[0]
            return _call(body, given), both[1] + counted(body, given) + total(test)

        start = operands[second:], jnp.zeros(())
        return jax.lax.while_loop(
            lambda both: jnp.any(_call(test, operands[:first] + both[0])[0]), turn, start
        )[1]
    if not any(map(has_open_loop, nested)):
        return of_equation(eqn, operations)
    if name == "cond":
        return jax.lax.switch(
            operands[0], [lambda b=b: jnp.zeros(()) + counted(b, operands[1:]) for b in nested]
        )
    if len(nested) > 1 or len(opened(nested[0]).invars) != len(operands):
        return of_equation(eqn, operations)
    wanted = opened(nested[0]).invars
    given = [a[0] if jnp.ndim(a) > len(shape_of(v)) else a for a, v in zip(operands, wanted, strict=True)]
    return eqn.params.get("length", 1) * counted(nested[0], given)


def _call(jaxpr: Jaxpr, arguments: Sequence[Any]) -> list[Any]:
    return jax.core.eval_jaxpr(opened(jaxpr), getattr(jaxpr, "consts", ()), *arguments)
