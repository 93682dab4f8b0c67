"""A recipe's model as pure functions: its first weights and its predictions. Training builds on these."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jbench._data.batch import Batch, PyTree
from jbench._data.keys import Keys
from jbench._jaxpr import mixed_precision
from jbench._models.adapter import Adapter, Mode
from jbench._models.model import adapt
from jbench._spec import guards
from jbench._spec.check import Trained
from jbench._spec.learner import Learner, Shapes
from jbench._spec.recipe import Recipe
from jbench._support.errors import InputError, blame

PREPARE, INIT, STEPS, STATE, RECALIBRATE, SIZE = range(6)  # branches of the idea's key
State = dict[str, PyTree]


@dataclasses.dataclass(frozen=True, eq=False)
class Forward:
    """A recipe's model on one seed.

    Attributes:
        owner: Whose recipe it is, for messages.
        frozen: The parameters that are not trained, with None for the others. The state has only those
            others.
    """

    recipe: Recipe
    owner: str
    keys: Keys
    frozen: PyTree = None

    def init_model(self, key: jax.Array, train: Batch) -> State:
        """As much of the state as `predict` needs."""
        with self._blame("prepare"):
            fitted = self.recipe.prepare(self._key(PREPARE), train)
            if not isinstance(fitted, Mapping):
                raise InputError(f"it must return a dict; got a {type(fitted).__name__}.")
            fitted = guards.arrays(dict(fitted))
        with self._blame("model"):
            x = jax.tree.map(lambda a: a[:2], train.x)
            params, buffers = self._model.init(x, Mode(True, key, in_new_containers(fitted)))
            return {"params": guards.arrays(params), "buffers": buffers, "fitted": fitted}

    def predict(self, state: State, x: PyTree) -> PyTree:
        return self._scored(state, x)[0]

    def show(self, state: State, batch: Batch, key: jax.Array) -> Trained:
        def apply(*args: Any, **kwargs: Any) -> Any:
            with self._blame("model"):
                mode = self._scoring(state)
                return self._apply(state["params"], state["buffers"], mode, *args, **kwargs)[0]

        def predict_with(params: PyTree, x: PyTree) -> PyTree:
            return self.predict(state | {"params": params}, x)

        def aux(x: PyTree) -> PyTree:
            return self._scored(state, x)[1]

        predict = functools.partial(self.predict, state)
        return Trained(
            self._whole(state["params"]),
            predict,
            apply,
            state["fitted"],
            batch,
            key,
            state["recipe_state"],
            predict_with,
            aux,
        )

    @functools.cached_property
    def _model(self) -> Adapter:
        with self._blame("model"):
            return adapt(self.recipe.model, self.keys["init"])

    def _whole(self, params: PyTree) -> PyTree:
        """With the frozen parameters wherever these have None."""
        if self.frozen is None:
            return params
        return jax.tree.map(
            lambda a, b: b if a is None else a, params, self.frozen, is_leaf=lambda a: a is None
        )

    def _apply(self, params: PyTree, /, *args: Any, **kwargs: Any) -> tuple[Any, PyTree, PyTree]:
        """The adapter's `apply`, in the recipe's precision."""
        call = functools.partial(self._model.apply, self._whole(params), *args, **kwargs)
        return mixed_precision.in_dtype(self.recipe.dtype, call)

    def _forward(
        self, params: PyTree, buffers: PyTree, mode: Mode, x: PyTree, target: PyTree
    ) -> tuple[PyTree, PyTree, PyTree]:
        """`(prediction, aux, buffers)`. A pair that has the target's own structure is all prediction."""
        with self._blame("model"), guards.read_only(fitted=mode.fitted):
            value, buffers, sown = self._apply(params, buffers, mode, x)
        structures: Any = jax.tree.structure(value), jax.tree.structure(target)
        has_aux = type(value) is tuple and len(value) == 2 and structures[0] != structures[1]
        prediction, aux = value if has_aux else (value, sown)
        if (scale := self.recipe._output_scale) is not None:
            prediction = jax.tree.map(lambda a: (scale * a).astype(a.dtype), prediction)
        return prediction, aux, buffers

    def _scored(self, state: State, x: PyTree) -> tuple[PyTree, PyTree, PyTree]:
        return self._forward(state["params"], state["buffers"], self._scoring(state), x, self.recipe.spec.y)

    def _scoring(self, state: State) -> Mode:
        return Mode(False, jax.random.fold_in(self.keys["eval"], 1), state["fitted"])

    def _key(self, branch: int) -> jax.Array:
        return jax.random.fold_in(self.keys["idea"], branch)

    def _blame(self, part: str) -> Any:
        return blame(part, getattr(self.recipe, part), arm=self.owner)


def prediction_shape(baseline: Recipe | Learner, n: int) -> PyTree:
    """The shapes of the prediction for `n` examples, without computing anything."""

    def untrained(method: Any, spec: Batch) -> Trained:
        key = jax.random.key(0)
        batch = jax.tree.map(lambda s: jnp.zeros((n, *s.shape), s.dtype), spec)
        for stage in method.pretraining:
            stage_spec = stage.track.baseline.spec if stage.track else spec
            stage._trained = functools.partial(untrained, stage.method, stage_spec)
        if isinstance(method, Learner):
            with blame("predict", method.predict, arm="baseline"):
                return method._trained(method.finish(method.init(key, batch), batch), batch, key)
        recipe = method.replace(_shapes=Shapes(lambda: spec))
        forward = Forward(recipe, "baseline", dict.fromkeys(("init", "idea", "eval"), key))
        return forward.show(forward.init_model(key, batch) | {"recipe_state": None}, batch, key)

    def predict() -> PyTree:
        trained = untrained(baseline, baseline.spec)
        return trained.predict(trained.batch.x)

    return jax.eval_shape(predict)


def in_new_containers(tree: PyTree) -> PyTree:
    """The same arrays, so that a user's function may write into what it is given."""
    return jax.tree.map(lambda leaf: leaf, tree)
