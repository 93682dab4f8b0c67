"""Going through a jaxpr's equations, in the same way in every supported version of JAX."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax.extend.core import Literal

PyTree = Any
Jaxpr = Any  # open or closed
_ENTERED = ("jit", "closed_call", "eval_jaxpr", "scan", "while", "cond", "checkpoint", "remat2")


def opened(jaxpr: Any) -> Any:
    """A jaxpr, whether it is open or closed: JAX merged the two classes after 0.10."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def children(eqn: Any) -> list[Any]:
    """The programs nested directly in an equation."""
    values = (item for v in eqn.params.values() for item in (v if isinstance(v, tuple | list) else (v,)))
    return [value for value in values if hasattr(opened(value), "eqns")]


def equations(jaxpr: Any) -> Iterator[Any]:
    """Every equation, at any depth."""
    for eqn in opened(jaxpr).eqns:
        yield eqn
        for child in children(eqn):
            yield from equations(child)


def shape_of(atom: Any) -> tuple[int, ...]:
    return getattr(atom.aval, "shape", ())


def interpret(jaxpr: Jaxpr, arguments: Sequence[Any], apply: Callable[[Any, list[Any]], Any]) -> list[Any]:
    """As `eval_jaxpr`, with each equation's results from `apply(eqn, operands)`."""
    program = opened(jaxpr)
    values = dict(zip(program.constvars, getattr(jaxpr, "consts", ()), strict=False))
    values.update(zip(reversed(program.invars), reversed(arguments), strict=False))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]

    for eqn in program.eqns:
        results = apply(eqn, read(eqn.invars))
        values.update(zip(eqn.outvars, results if eqn.primitive.multiple_results else [results], strict=True))
    return read(program.outvars)


def substituting(
    is_chosen: Callable[[Any], bool],
    substitute: Callable[[Any, list[Any]], Any],
    jaxpr: Jaxpr,
    *arguments: Any,
) -> list[Any]:
    """As `eval_jaxpr`, with `substitute(eqn, operands)` for each chosen equation, in loops and calls too."""

    def has_chosen(value: Any) -> bool:
        return hasattr(opened(value), "eqns") and any(map(is_chosen, equations(value)))

    def retraced(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(retraced, value))
        if not has_chosen(value):
            return value
        evaluate = functools.partial(substituting, is_chosen, substitute, value)
        made = jax.make_jaxpr(evaluate)(*(var.aval for var in opened(value).invars))
        return made if hasattr(value, "consts") else made.jaxpr

    def apply(eqn: Any, operands: list[Any]) -> Any:
        if is_chosen(eqn):
            return substitute(eqn, operands)
        if eqn.primitive.name in _ENTERED and any(map(has_chosen, children(eqn))):
            eqn = eqn.replace(params={key: retraced(value) for key, value in eqn.params.items()})
        return bound(eqn, operands)

    return interpret(jaxpr, arguments, apply)


def bound(eqn: Any, operands: list[Any]) -> Any:
    """An equation's results."""
    return eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))


def is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def reached(jaxpr: Any, start: set[Any]) -> set[Any]:
    """These variables, and all that depend on them."""
    found = set(start)
    for eqn in jaxpr.eqns:
        if has_any(eqn.invars, found):
            found.update(eqn.outvars)
    return found


def has_any(atoms: list[Any], variables: set[Any]) -> bool:
    return any(atom in variables for atom in atoms if not isinstance(atom, Literal))
