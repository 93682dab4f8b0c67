"""What stays as it is through a run: frozen weights, and the results of earlier stages.

None of it is part of a run's state, so it is never stored or copied for each run.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from jbench._backends.jax.engine.data import Data
from jbench._backends.jax.engine.program import Cost
from jbench._backends.jax.engine.stages import Hyper, Output, Stage, shapes_of
from jbench._data.batch import Batch, PyTree
from jbench._data.keys import Keys
from jbench._jaxpr.traced import Traced, freeze, thaw
from jbench._spec.learner import Learner

# (hyperparameters, the seed's keys, what is fixed, the number of steps) -> the learner of one run
Factory = Callable[[Hyper, Keys, PyTree, Any], Learner]


class Fixed:
    """The arrays that all seeds share are held once, as constants. The others are a stage of their own.

    Args:
        traced: The program that gives them all, if there are any.
        as_stage: Makes a stage of a program with the same inputs.

    Attributes:
        inputs: The stage under the name "fixed", if there is one.
        arrays: The closed-over arrays that they are made from.
    """

    def __init__(self, traced: Traced | None = None, as_stage: Callable[..., Output] | None = None) -> None:
        self.inputs: dict[str, Output] = {}
        self._structure, self._varies = jax.tree.structure({"stages": []}), []
        self.arrays = traced.consts if traced else []
        self._shared: list[PyTree] = []
        if traced is None or as_stage is None:
            return
        self._structure, self._varies = jax.tree.structure(traced.out), traced.depends_on_inputs()
        self._shared = jax.device_put(traced.constant_outputs())
        if any(self._varies):

            def varying(**inputs: PyTree) -> list[PyTree]:
                return list(itertools.compress(jax.tree.leaves(freeze(traced(**inputs))), self._varies))

            self.inputs = {"fixed": as_stage(varying)}

    def whole(self, varying: PyTree = ()) -> PyTree:
        """From a seed's value of the stage."""
        sources = {True: iter(varying), False: iter(self._shared)}
        return thaw(jax.tree.unflatten(self._structure, [next(sources[varies]) for varies in self._varies]))


def fixed_part(
    make: Factory,
    concrete: Hyper,
    traced: Sequence[str],
    data: Data,
    cost: Cost,
    stages: Sequence[tuple[Output, Fixed]],
) -> Fixed:
    """Of the learner that `make` gives. `stages` has each earlier training's last state and fixed part."""
    inputs = {"train": data.part("train")}
    for index, (state, earlier) in enumerate(stages):
        inputs[f"state_{index}"] = state
        if earlier.inputs:
            inputs[f"fixed_{index}"] = earlier.inputs["fixed"]

    def fixed(hyper: Hyper, keys: Keys, train: Batch, **given: PyTree) -> PyTree:
        trained = [
            (given[f"state_{index}"], earlier.whole(given.get(f"fixed_{index}", ())))
            for index, (_, earlier) in enumerate(stages)
        ]
        learner = make({**concrete, **hyper}, keys, {"stages": trained}, None)
        return {"stages": trained, "frozen": learner._frozen and learner._frozen(keys["init"], train)}

    def as_stage(fn: Callable[..., PyTree]) -> Output:
        program = data.program("init", data.trace(fn, traced, **shapes_of(inputs)), inputs, cost)
        return Output(Stage(data.store, [program], inputs))

    return Fixed(data.trace(fixed, traced, **shapes_of(inputs)), as_stage)
