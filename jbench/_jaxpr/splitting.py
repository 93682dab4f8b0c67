"""Cutting a step in two: the part that is the same at every value of the hyperparameters, and the rest."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal

from jbench._jaxpr import properties, work
from jbench._jaxpr.traced import Traced, freeze, names, thaw
from jbench._jaxpr.walk import PyTree, bound, has_any, interpret, reached


class Split:
    """Of a step, whose first output is the next value of its input `state`.

    An equation is common if no hyperparameter reaches it, in this step or through an earlier one's state.

    Attributes:
        is_common: For each array of the state, whether no hyperparameter reaches it.
        effort: That of the common equations.
        n_bytes: The size of the values that they hand to the rest.
    """

    def __init__(self, step: Traced) -> None:
        self._step = step
        varying = self._varying()
        self.is_common = [not has_any([atom], varying) for atom in self._next_state]
        # What follows from constants alone is left to both parts. It is often large, and seldom costly.
        of_inputs = reached(step.jaxpr, set(self._inputs.values()))
        common = [
            eqn
            for eqn in step.jaxpr.eqns
            if has_any(eqn.invars, of_inputs) and not has_any(eqn.invars, varying)
        ]
        used = [atom for eqn in step.jaxpr.eqns if has_any(eqn.invars, varying) for atom in eqn.invars]
        needed = {atom for atom in (*used, *step.jaxpr.outvars) if not isinstance(atom, Literal)}
        self._handed = [var for eqn in common for var in eqn.outvars if var in needed]
        self.effort = sum(work.of_equation(eqn, work.effort) for eqn in common)
        self.n_bytes = properties.n_bytes([var.aval for var in self._handed])

    def common(self, **inputs: PyTree) -> tuple[PyTree, list[Any]]:
        """Inside a trace: the next state, and the values that the rest needs."""
        found = dict.fromkeys(self._handed)

        def keep(var: Any, value: Any) -> Any:
            if var in found:
                found[var] = value
            return value

        return self._run(inputs, keep)[0], list(found.values())

    def rest(self, handed: list[Any], **inputs: PyTree) -> PyTree:
        """Inside a trace: the step's outputs. The equations behind `handed` are left as dead code."""
        given = dict(zip(self._handed, handed, strict=True))
        return self._run(inputs, given.get)

    def _run(self, inputs: dict[str, PyTree], result: Callable[[Any, Any], Any]) -> PyTree:
        """The step, in which each variable is `result(variable, its value)`."""

        def apply(eqn: Any, operands: list[Any]) -> Any:
            if eqn.primitive.multiple_results:
                return list(map(result, eqn.outvars, bound(eqn, operands)))
            return result(eqn.outvars[0], bound(eqn, operands))

        step = self._step
        arguments = [*step.consts, *step.select(freeze(inputs))]
        return thaw(step.unflatten(interpret(step.jaxpr, arguments, apply)))

    @property
    def _inputs(self) -> dict[tuple[Any, ...], Any]:
        """The variable of each input that the step reads, by its path."""
        return dict(zip(self._step.paths, self._step.jaxpr.invars[len(self._step.consts) :], strict=True))

    @property
    def _next_state(self) -> list[Any]:
        return self._step.jaxpr.outvars[: len(jax.tree.leaves(self._step.out[0]))]

    def _varying(self) -> set[Any]:
        inputs = self._inputs
        paths = [("state", *names(path)) for path, _ in jax.tree.leaves_with_path(self._step.inputs["state"])]
        pairs = zip(paths, self._next_state, strict=True)
        carried = [(inputs[path], atom) for path, atom in pairs if path in inputs]
        varying = {var for path, var in inputs.items() if path[0] == "hyper"}
        while True:
            varying = reached(self._step.jaxpr, varying)
            later = {var for var, following in carried if has_any([following], varying)}
            if later <= varying:
                return varying
            varying |= later
