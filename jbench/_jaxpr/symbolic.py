"""Does a program traced with abstract hyperparameters mean what it means with concrete ones?

Python code can tell the two apart without raising: `isinstance(p, float)` takes the other branch. So
both programs are evaluated symbolically, with nested programs inlined once and with the scalar
arithmetic that Python would have done folded, and their expressions are compared. A false alarm
costs only compilations, because the caller then uses concrete values.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend.core import Literal

from jbench._jaxpr.properties import digest, to_numpy
from jbench._jaxpr.walk import Jaxpr, children, opened

_FOLDS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "pow": np.power,
}
_CALLS = ("jit", "closed_call", "eval_jaxpr", "custom_jvp_call", "custom_vjp_call", "remat2")
_PLAIN = (int, float, str, bool, type(None), np.dtype)


def expression(jaxpr: Jaxpr, inputs: Sequence[Any]) -> list[int]:
    """A hash of the expression for each output. An input is a float if known, else any other label."""
    writes: list[Any] = []
    return [_label(value) for value in _evaluate(jaxpr, inputs, writes) + writes]


def constant(value: Any) -> Any:
    """A constant as an input of `expression`."""
    array = to_numpy(value)
    return float(array) if array.ndim == 0 and array.dtype.kind != "c" else digest(value)


def _evaluate(closed: Jaxpr, inputs: Sequence[Any], writes: list[Any]) -> list[Any]:
    """The outputs' labels. What is written into a mutable array is no output, so it goes into `writes`."""
    jaxpr = opened(closed)
    values = dict(zip(jaxpr.constvars, map(constant, getattr(closed, "consts", ())), strict=False))
    values.update(zip(reversed(jaxpr.invars), reversed(inputs), strict=False))

    def read(atom: Any) -> Any:
        return constant(atom.val) if isinstance(atom, Literal) else values.get(atom, "unbound")

    for eqn in jaxpr.eqns:
        results = _apply(eqn, [read(atom) for atom in eqn.invars], writes)
        if eqn.effects:
            writes += results or map(read, eqn.invars)
        values.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(eqn: Any, operands: list[Any], writes: list[Any]) -> list[Any]:
    name, params, nested = eqn.primitive.name, eqn.params, children(eqn)
    if name in _CALLS and len(nested) == 1:
        return _evaluate(nested[0], operands, writes)
    if eqn.outvars and operands and all(isinstance(operand, float) for operand in operands):
        folded = _fold(name, params, operands, eqn.outvars[0].aval)
        if folded is not None:
            return [folded]
    if name == "scan":  # one trip stands for all of them
        trips = params["length"], params["reverse"]
        return [hash((trips, _label(out))) for out in _evaluate(nested[0], operands, writes)]
    if name == "while":
        n = params["cond_nconsts"]
        [test] = _evaluate(
            params["cond_jaxpr"], operands[:n] + operands[n + params["body_nconsts"] :], writes
        )
        writes.append(test)
        return [hash((name, _label(out))) for out in _evaluate(params["body_jaxpr"], operands, writes)]
    if name == "cond":
        branches = zip(*(_evaluate(branch, operands, writes) for branch in nested), strict=True)
        return [hash(tuple(map(_label, (operands[0], *outs)))) for outs in branches]
    inner = [_label(out) for child in nested for out in _evaluate(child, operands, writes)]
    settings = [(key, repr(value)) for key, value in sorted(params.items()) if _is_plain(value)]
    whole = hash((name, *settings, *inner, *map(_label, operands)))
    return [hash((whole, i)) for i in range(len(eqn.outvars))]


def _fold(name: str, params: dict[str, Any], operands: list[float], out: Any) -> float | None:
    if getattr(out, "shape", None) != () or not (isinstance(out.dtype, np.dtype) and out.dtype.kind == "f"):
        return None
    with np.errstate(all="ignore"):
        if name == "convert_element_type":
            return operands[0]
        if name == "integer_pow":
            return float(np.power(operands[0], params["y"]))
        return float(_FOLDS[name](*operands)) if name in _FOLDS else None


def _label(value: Any) -> int:
    if isinstance(value, float):  # to 14 bits: Python folds in float64, and literals arrive in float32
        mantissa, exponent = math.frexp(value)
        return hash(
            repr(math.ldexp(round(mantissa * 2**14), exponent - 14) if math.isfinite(value) else value)
        )
    return value if isinstance(value, int) else hash(value)


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple) else isinstance(value, _PLAIN)
