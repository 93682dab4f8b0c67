"""Facts read off a traced program: its cost, its constants, whether it calls the host."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

Jaxpr = Any  # open or closed: JAX merged the two classes after 0.10
_LAPACK = ("cholesky", "eig", "eigh", "geqrf", "lu", "qr", "schur", "svd", "triangular_solve")
_LOOP_TRIPS = 100  # the guess for a loop whose length depends on its data
_ELEMENTWISE = 8  # an elementwise result costs about as much as this many matrix-product operations


def opened(jaxpr: Jaxpr) -> Jaxpr:
    return getattr(jaxpr, "jaxpr", jaxpr)


def children(eqn: Any) -> list[Jaxpr]:
    """The programs nested directly in an equation."""
    values = (item for v in eqn.params.values() for item in (v if isinstance(v, tuple | list) else (v,)))
    return [value for value in values if hasattr(opened(value), "eqns")]


def equations(jaxpr: Jaxpr) -> Iterator[Any]:
    """Every equation, at any depth."""
    for eqn in opened(jaxpr).eqns:
        yield eqn
        for child in children(eqn):
            yield from equations(child)


def inner_constants(jaxpr: Jaxpr) -> Iterator[Any]:
    """Every array held inside the program, which JAX may leave out of its lowered text."""
    yield from getattr(jaxpr, "consts", ())
    atoms = [*opened(jaxpr).outvars, *(atom for eqn in opened(jaxpr).eqns for atom in eqn.invars)]
    yield from (atom.val for atom in atoms if isinstance(atom, Literal) and _shape(atom))
    for eqn in opened(jaxpr).eqns:
        for child in children(eqn):
            yield from inner_constants(child)


def calls_host(jaxpr: Jaxpr) -> bool:
    """Whether the program does something its text does not describe, such as a Python callback."""
    names = {eqn.primitive.name for eqn in equations(jaxpr)}
    return bool(jaxpr.effects) or any("callback" in name or name == "debug_print" for name in names)


def waits_on_pool(jaxpr: Jaxpr, vmapped: bool) -> bool:
    """Whether a CPU kernel in it blocks one of XLA's threads until others help: FFTs and batched LAPACK."""
    return any(
        eqn.primitive.name == "fft"
        or (eqn.primitive.name in _LAPACK and (vmapped or len(_shape(eqn.invars[0])) > 2))
        for eqn in equations(jaxpr)
    )


def makes_shape(jaxpr: Jaxpr, shape: tuple[int, ...], operands: set[tuple[int, ...]]) -> bool:
    """Whether an operation broadcasts two arrays, each the size of one of `operands`, up to `shape`."""
    sizes = set(map(math.prod, operands))
    return any(
        len(eqn.invars) == 2
        and eqn.primitive.name != "dot_general"
        and [_shape(out) for out in eqn.outvars] == [shape]
        and all(math.prod(_shape(atom)) in sizes for atom in eqn.invars)
        for eqn in equations(jaxpr)
    )


def work(jaxpr: Jaxpr, elementwise: int = _ELEMENTWISE) -> float:
    """A rough count of floating-point operations. It sizes calls; no result depends on it."""
    total = 0.0
    for eqn in opened(jaxpr).eqns:
        name, size = eqn.primitive.name, sum(math.prod(_shape(out)) for out in eqn.outvars)
        if nested := children(eqn):
            trips = _LOOP_TRIPS if name == "while" else eqn.params.get("length", 1)
            total += trips * sum(work(child, elementwise) for child in nested)
        elif name == "dot_general":
            contracted = eqn.params["dimension_numbers"][0][0]
            total += 2 * size * math.prod(_shape(eqn.invars[0])[axis] for axis in contracted)
        elif name == "conv_general_dilated":
            kernel = _shape(eqn.invars[1])
            total += 20 * size * math.prod(kernel) / kernel[eqn.params["dimension_numbers"].rhs_spec[0]]
        elif name in _LAPACK:
            total += 4 * size * _shape(eqn.invars[0])[-1]
        else:
            total += elementwise * size
    return total


def peak_bytes(jaxpr: Jaxpr) -> int:
    """The most memory the program's intermediate values hold at once, if nothing is fused."""
    jaxpr = opened(jaxpr)
    live = {v for v in jaxpr.outvars if not isinstance(v, Literal)}
    peak = held = sum(n_bytes(v.aval) for v in live)
    for eqn in reversed(jaxpr.eqns):
        born = {v for v in eqn.invars if not isinstance(v, Literal)} - live
        held += sum(n_bytes(v.aval) for v in born)
        peak = max(peak, held + max(map(peak_bytes, children(eqn)), default=0))
        held -= sum(n_bytes(v.aval) for v in eqn.outvars if v in live)
        live |= born
    return peak


def structure(tree: Any) -> Any:
    """`jax.tree.structure`, whose result type checkers cannot read."""
    return jax.tree.structure(tree)


def n_bytes(tree: Any) -> int:
    """The size of the arrays, or of the arrays described, in `tree`."""
    leaves = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype")]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


def is_key(value: Any) -> bool:
    return hasattr(value, "dtype") and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def to_numpy(value: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(value) if is_key(value) else value)


def _shape(atom: Any) -> tuple[int, ...]:
    return getattr(atom.aval, "shape", ())
