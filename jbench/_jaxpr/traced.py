"""Tracing a function of one run: once, and with everything it closes over laid bare."""

import copy
import dataclasses
import functools
import itertools
from collections.abc import Callable, Container, Mapping
from typing import Any

import jax
import numpy as np
from jax.interpreters import partial_eval

from jbench._jaxpr import symbolic, work
from jbench._jaxpr.walk import PyTree, has_any, is_key, reached
from jbench._support import internals


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class RawKey:
    """A PRNG key as plain integers, so that it can be held by NumPy and stored."""

    data: Any
    impl: Any = dataclasses.field(metadata={"static": True})


def shapes(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), tree)


def names(path: Any) -> tuple[Any, ...]:
    """The path of a leaf in a pytree, as plain keys, attribute names and indices."""
    return tuple(getattr(entry, "key", getattr(entry, "name", getattr(entry, "idx", None))) for entry in path)


def freeze(tree: PyTree) -> PyTree:
    """Replace typed PRNG keys by `RawKey`s."""
    return jax.tree.map(
        lambda a: RawKey(jax.random.key_data(a), jax.random.key_impl(a)) if is_key(a) else a, tree
    )


def thaw(tree: PyTree) -> PyTree:
    """Undo `freeze`."""
    return jax.tree.map(
        lambda a: jax.random.wrap_key_data(a.data, impl=a.impl) if isinstance(a, RawKey) else a,
        tree,
        is_leaf=lambda a: isinstance(a, RawKey),
    )


class Traced:
    """`fn(**inputs)` as a jaxpr, without dead code and with its closed-over arrays as leading arguments.

    The user's Python runs once, here. What is hashed and what is compiled both come from this jaxpr,
    so they cannot disagree.

    Attributes:
        consts: The closed-over arrays the program reads.
        inputs: The shapes of all inputs, by name.
        paths: The path of each input array the program reads.
        out: The shapes of its output.
    """

    def __init__(self, fn: Callable[..., PyTree], **inputs: PyTree) -> None:
        closed, out = jax.make_jaxpr(lambda given: freeze(fn(**thaw(given))), return_shape=True)(inputs)
        closed = internals.with_control_flow_shown(closed)
        self.inputs, self.out = inputs, shapes(out)
        whole = closed
        if closed.consts:  # they become its first arguments
            whole = jax.make_jaxpr(lambda consts, flat: jax.core.eval_jaxpr(closed.jaxpr, consts, *flat))(
                list(closed.consts), jax.tree.leaves(inputs)
            )
        self._whole = whole.jaxpr, closed.consts
        self._drop_dead_code()

    def leading(self, count: int) -> "Traced":
        """For a program that gives a tuple: the program of its first `count` entries alone."""
        part = Traced.__new__(Traced)
        part.inputs, part.out, part._whole = self.inputs, self.out[:count], self._whole
        part._drop_dead_code()
        return part

    def _drop_dead_code(self) -> None:
        whole, consts = self._whole
        n_outputs = len(jax.tree.leaves(self.out))
        self.jaxpr, used = partial_eval.dce_jaxpr(whole, [i < n_outputs for i in range(len(whole.outvars))])
        self.consts = list(itertools.compress(consts, used))
        self._masks: dict[str, list[bool]] = {name: [] for name in sorted(self.inputs)}
        self.paths: list[tuple[Any, ...]] = []
        paths = [path for path, _ in jax.tree.leaves_with_path(self.inputs)]
        for path, is_used in zip(paths, used[len(consts) :], strict=True):
            self._masks[path[0].key].append(is_used)
            if is_used:
                self.paths.append(names(path))

    def reads(self, *start: Any) -> bool:
        """Whether the program depends on an input, or with further names on an entry of that input."""
        return any(path[: len(start)] == start for path in self.paths)

    def select(self, inputs: Mapping[str, PyTree], only: Container[str] | None = None) -> list[Any]:
        """The arrays that it reads, in its order, or those of `only` some inputs. Others may be left out."""
        return [
            leaf
            for name, mask in self._masks.items()
            if any(mask) and (only is None or name in only)
            for leaf in itertools.compress(jax.tree.leaves(inputs[name]), mask)
        ]

    def evaluate(self, consts: list[Any], leaves: list[Any]) -> list[Any]:
        return jax.core.eval_jaxpr(self.jaxpr, (), *consts, *leaves)

    def unflatten(self, leaves: list[Any]) -> PyTree:
        return jax.tree.unflatten(jax.tree.structure(self.out), leaves)

    def __call__(self, **inputs: PyTree) -> PyTree:
        """Inline the program into another trace."""
        return thaw(self.unflatten(self.evaluate(self.consts, self.select(freeze(inputs)))))

    def depends_on_inputs(self) -> list[bool]:
        """For each array of the output, whether it depends on anything but the closed-over arrays."""
        depends = reached(self.jaxpr, set(self.jaxpr.invars[len(self.consts) :]))
        return [has_any([atom], depends) for atom in self.jaxpr.outvars]

    def constant_outputs(self) -> list[Any]:
        """The values of the other arrays."""
        wanted = [not depends for depends in self.depends_on_inputs()]
        jaxpr, used = partial_eval.dce_jaxpr(self.jaxpr, wanted)
        return jax.core.eval_jaxpr(jaxpr, (), *itertools.compress(self.consts, used))

    def snapshot(self) -> "Traced":
        """A copy that no later write into a closed-over NumPy array can change."""
        kept = copy.copy(self)
        kept.consts = [
            np.array(c) if not is_key(c) and np.asarray(c).flags.writeable else c for c in self.consts
        ]
        return kept

    @functools.cached_property
    def effort(self) -> float:
        return work.total(self.jaxpr, work.effort)

    def operations(self, **inputs: PyTree) -> Any:
        """Its floating-point operations. Only a program with an open loop needs the inputs."""
        is_open = work.has_open_loop(self.jaxpr)
        return work.counted(self.jaxpr, [*self.consts, *self.select(freeze(inputs))] if is_open else ())

    def expression(self, hyper: Mapping[str, float]) -> list[int]:
        """What the program computes when its `hyper` input has these values; see `symbolic`."""
        known = {("hyper", name): float(value) for name, value in hyper.items()}
        inputs = [*map(symbolic.constant, self.consts), *(known.get(path, path) for path in self.paths)]
        return symbolic.expression(self.jaxpr, inputs)
