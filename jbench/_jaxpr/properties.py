"""Facts read off a traced program: its memory, its constants, whether it calls the host."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from jbench._jaxpr.tracing import OVERHEAD
from jbench._jaxpr.walk import Jaxpr, bound, children, equations, is_key, opened, shape_of
from jbench._support import internals

LAPACK = ("cholesky", "eig", "eigh", "geqrf", "lu", "qr", "schur", "svd", "triangular_solve")
_OPAQUE = ("debug_print", "ffi_call", "pallas_call", "call_exported", "call_tf", "call_hi_primitive")


def inner_constants(jaxpr: Jaxpr) -> Iterator[Any]:
    """Every array held inside the program, which JAX may leave out of its lowered text."""
    yield from getattr(jaxpr, "consts", ())
    atoms = [*opened(jaxpr).outvars, *(atom for eqn in opened(jaxpr).eqns for atom in eqn.invars)]
    yield from (atom.val for atom in atoms if isinstance(atom, Literal) and shape_of(atom))
    for eqn in opened(jaxpr).eqns:
        for child in children(eqn):
            yield from inner_constants(child)


def is_foreign(eqn: Any) -> bool:
    """Whether its primitive comes from another library than JAX, so that only its lowering describes it."""
    return not internals.is_jax_primitive(eqn.primitive)


def is_opaque(eqn: Any) -> bool:
    """Whether it runs code that the program does not show: a Python callback, or a native library."""
    name = eqn.primitive.name
    if "callback" in name or name in _OPAQUE:
        return True
    if not is_foreign(eqn):
        return False
    try:
        return "custom_call" in lowered_alone(eqn).as_text()
    except Exception:  # it lowers only as part of the whole program
        return True


def lowered_alone(eqn: Any) -> Any:
    shapes = [jax.ShapeDtypeStruct(shape_of(atom), atom.aval.dtype) for atom in eqn.invars]
    return jax.jit(lambda *operands: bound(eqn, list(operands))).lower(*shapes)


def is_pure(jaxpr: Jaxpr) -> bool:
    """Whether the program shows all that it does, so that equal programs give equal results."""
    return not any(map(is_opaque, equations(jaxpr)))


def has_uncounted_work(jaxpr: Jaxpr) -> bool:
    """Whether it takes a value from code that it does not show, apart from jbench's own overhead."""
    return any(
        (eqn.outvars and is_opaque(eqn)) or any(map(has_uncounted_work, children(eqn)))
        for eqn in opened(jaxpr).eqns
        if OVERHEAD not in str(eqn.source_info.name_stack)
    )


def waits_on_pool(jaxpr: Jaxpr, vmapped: bool) -> bool:
    """Whether a CPU kernel in it blocks one of XLA's threads until others help: FFTs and batched LAPACK."""
    return any(
        eqn.primitive.name == "fft"
        or (eqn.primitive.name in LAPACK and (vmapped or len(shape_of(eqn.invars[0])) > 2))
        for eqn in equations(jaxpr)
    )


def peak_bytes(jaxpr: Jaxpr) -> int:
    """The most memory that the values it makes hold at once, if nothing is fused."""
    jaxpr = opened(jaxpr)
    inputs = {*jaxpr.invars, *jaxpr.constvars}
    live = {v for v in jaxpr.outvars if not isinstance(v, Literal)} - inputs
    peak = held = sum(n_bytes(v.aval) for v in live)
    for eqn in reversed(jaxpr.eqns):
        born = {v for v in eqn.invars if not isinstance(v, Literal)} - live - inputs
        held += sum(n_bytes(v.aval) for v in born)
        peak = max(peak, held + max(map(peak_bytes, children(eqn)), default=0))
        held -= sum(n_bytes(v.aval) for v in eqn.outvars if v in live)
        live |= born
    return peak


def n_bytes(tree: Any) -> int:
    """The size of the arrays, or of the arrays described, in `tree`."""
    leaves = [leaf for leaf in jax.tree.leaves(tree) if hasattr(leaf, "dtype")]
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)


def to_numpy(value: Any) -> np.ndarray:
    return np.asarray(jax.random.key_data(value) if is_key(value) else value)


def digest(const: Any) -> bytes:
    """A hash of an array's shape, type and values."""
    array = to_numpy(const)
    hashed = hashlib.sha256(repr((array.shape, str(jax.typeof(const).dtype))).encode())
    hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.digest()
