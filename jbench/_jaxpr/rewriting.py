"""Faster forms of some operations, for a CPU. Their results are equal to rounding.

The rewriting works on a traced program, after differentiation, so it covers any library's layers.
"""

from typing import Any

import jax

from jbench._jaxpr import convolutions, products
from jbench._jaxpr.walk import Jaxpr, bound, equations, substituting


def evaluate(jaxpr: Jaxpr, *arguments: Any, is_training: bool) -> list[Any]:
    """As `eval_jaxpr`. Only a training runs often enough to pay for compiling the faster products."""

    def may_be_slow(eqn: Any) -> bool:
        return eqn.primitive.name == "conv_general_dilated" or (is_training and products.may_be_slow(eqn))

    if not any(map(may_be_slow, equations(jaxpr))):
        return jax.core.eval_jaxpr(jaxpr, (), *arguments)
    return substituting(may_be_slow, _faster, jaxpr, *arguments)


def _faster(eqn: Any, operands: list[Any]) -> Any:
    if eqn.primitive.name == "dot_general":
        return products.faster(*operands, **eqn.params)
    result = convolutions.faster(operands[0], operands[1], eqn.outvars[0].aval, **eqn.params)
    return bound(eqn, operands) if result is None else result
