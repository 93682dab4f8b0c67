"""A `Recipe` as a `Learner`: gradient descent on one loss."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jbench._backends.jax.training import optimizers
from jbench._data.batch import Batch, PyTree
from jbench._jaxpr.traced import names
from jbench._jaxpr.tracing import OVERHEAD, leaves_read
from jbench._models.adapter import Mode
from jbench._spec import guards, logs
from jbench._spec.forward import INIT, RECALIBRATE, SIZE, STATE, STEPS, Forward, State, in_new_containers
from jbench._spec.learner import Learner
from jbench._spec.recipe import all_trainable, same_state
from jbench._spec.step import Step
from jbench._support.errors import InputError, is_number

_AT_THE_END = np.nextafter(np.float32(1), np.float32(0))  # no step's progress reaches 1


@dataclasses.dataclass(frozen=True, eq=False)
class Descent(Forward):
    """One run of a recipe. Any of the numbers may be traced.

    Attributes:
        steps: The length of the training.
        recalibration: The number and the size of the batches on which BatchNorm's statistics are taken.
    """

    lr: Any = None
    steps: Any = None
    recalibration: tuple[int, int] = (0, 0)

    def learner(self) -> Learner:
        return Learner(
            self.init,
            self.step,
            self.predict,
            schedule=self.recipe.schedule,
            finish=self.finish,
            checks=self.recipe.checks,
            _frozen=None if self.recipe.trainable is all_trainable else self.frozen_params,
            _with_scales=self.with_scales if self._usual_losses else None,
            _show=self.show,
            _tensors=_tensors,
        )

    def init(self, key: jax.Array, train: Batch) -> State:
        recipe, state = self.recipe, self._start(key, train)
        params = self._part(state["params"], trainable=True)
        with self._blame("schedule"):
            lr = self.lr
            if not self._lr_varies:  # the optimizer may then read lr here alone
                guards.scalar(multiplier := recipe.schedule(jnp.zeros(())))
                lr *= multiplier
        with self._blame("optimizer"):
            opt = optimizers.make(recipe.optimizer, lr).init(params)
        with self._blame("state"):
            recipe_state = guards.arrays(recipe.state(self._key(STATE), state["params"]))
        state |= {
            "params": params,
            "opt": opt,
            "recipe_state": recipe_state,
            "count": jnp.int32(0),
            "scales": {},
        }
        if self._decays:
            with jax.named_scope(OVERHEAD), self._blame("optimizer"):
                state["masked"] = optimizers.masked_entries(recipe, opt, params)
        return state

    def with_scales(self, state: State, key: jax.Array, train: Batch) -> State:
        """The first state, with the size of the loss against each of those that it replaced."""
        loss_scale = functools.cache(functools.partial(self._loss_scale, state, key, train))
        return state | {"scales": {name: loss_scale(usual) for name, usual in self._usual_losses.items()}}

    def frozen_params(self, key: jax.Array, train: Batch) -> PyTree:
        return self._part(self._start(key, train)["params"], trainable=False)

    def step(self, state: State, batch: Batch, key: jax.Array, lr: Any) -> tuple[State, logs.Logged]:
        recipe, recipe_state = self.recipe, state["recipe_state"]
        step_key = jax.random.fold_in(self._key(STEPS), state["count"])
        transform_key, loss_key = jax.random.split(step_key)
        batch, fitted = self._transformed(transform_key, batch, state["fitted"], state["count"] / self.steps)

        view = functools.partial(self._view, state, batch, Mode(True, key, fitted), self.steps)
        if "clip" in state["scales"]:
            recipe = recipe.replace(clip=recipe.clip * state["scales"]["clip"])

        def objective(params: PyTree) -> tuple[jax.Array, PyTree]:
            step, buffers = view(params, loss_key, recipe_state)
            with logs.collecting() as values:
                return _loss(recipe.loss, step), (buffers, values)

        def loss_at(params: PyTree) -> jax.Array:
            with self._blame("loss"):
                return objective(params)[0]

        with self._blame("loss"):
            (loss, (buffers, values)), grads = jax.value_and_grad(objective, has_aux=True)(state["params"])
            if "grad_norm" in values:
                raise InputError("jbench logs 'grad_norm' itself. Give your value another name.")
        with self._blame("optimizer"):
            params = state["params"]
            update = functools.partial(optimizers.update, recipe, state["opt"], params, grads, loss, loss_at)
            updates, opt = update(lr)
            if self._lr_varies:
                optimizers.require_lr_is_read(recipe.optimizer, params, update, lr)
            if self._decays:
                updates = optimizers.decayed(
                    updates, params, grads, state["masked"], lr * recipe.weight_decay
                )
            params = optax.apply_updates(params, updates)
            opt = guards.like(state["opt"], opt)
        with self._blame("model"):
            buffers = guards.like(state["buffers"], buffers)
        if recipe.update_state is not same_state:
            with self._blame("update_state"), guards.read_only(**{"step.fitted": fitted}):
                updated, _ = view(params, jax.random.fold_in(step_key, 2), in_new_containers(recipe_state))
                recipe_state = guards.like(recipe_state, recipe.update_state(updated))
        changed = {
            "params": params,
            "buffers": buffers,
            "opt": opt,
            "recipe_state": recipe_state,
            "count": state["count"] + 1,
        }
        return state | changed, logs.Logged(loss, values | {"grad_norm": optimizers.norm(grads)}, grads)

    def finish(self, state: State, train: Batch) -> State:
        """The weights that are scored, without the optimizer's state."""
        with self._blame("eval_params"):
            params = guards.like(state["params"], self.recipe.eval_params(state["params"], state["opt"]))
        with self._blame("scored_params"):
            whole = self._whole(params)
            scored = guards.like(whole, self.recipe.scored_params(whole, state["recipe_state"]))
            params = self._part(scored, trainable=True)
        buffers = state["buffers"]
        if jax.tree.leaves(buffers.get("batch_stats")):
            with jax.named_scope(OVERHEAD):
                buffers = buffers | {"batch_stats": self._recalibrated(params, state, train)}
        kept = {name: state[name] for name in ("fitted", "recipe_state", "scales")}
        return {"params": params, "buffers": buffers, **kept}

    @property
    def _usual_losses(self) -> dict[str, Callable[[Step], Any]]:
        losses = {"clip": self.recipe._clip_loss, "loss": self.recipe._track_loss}
        return {name: loss for name, loss in losses.items() if loss}

    @property
    def _lr_varies(self) -> bool:
        with self._blame("schedule"):
            return any(leaves_read(self.recipe.schedule, jnp.zeros(())))

    @property
    def _decays(self) -> bool:
        return not is_number(self.recipe.weight_decay) or self.recipe.weight_decay > 0

    def _start(self, key: jax.Array, train: Batch) -> State:
        state = self.init_model(key, train)
        with self._blame("init"):
            params = self.recipe.init(self._key(INIT), state["params"], train)
            return state | {"params": guards.like(state["params"], params)}

    def _part(self, params: PyTree, trainable: bool) -> PyTree:
        """The trainable parameters, or the frozen ones, with None in place of the others."""
        if self.recipe.trainable is all_trainable:
            return params
        paths = [tuple(map(str, names(path))) for path, _ in jax.tree.leaves_with_path(params)]
        with self._blame("trainable"):
            if not any(chosen := [bool(self.recipe.trainable(path)) for path in paths]):
                raise InputError(f"it is true for no parameter. Their paths are such as {paths[:4]}.")
        leaves, structure = jax.tree.flatten(params)
        kept = [a if trains == trainable else None for a, trains in zip(leaves, chosen, strict=True)]
        return jax.tree.unflatten(structure, kept)

    def _view(
        self,
        state: State,
        batch: Batch,
        mode: Mode,
        steps: Any,
        params: PyTree,
        key: jax.Array,
        recipe_state: PyTree,
    ) -> tuple[Step, PyTree]:
        """What a loss sees, and the model's next buffers."""

        def forward(params: PyTree, x: PyTree) -> tuple[PyTree, PyTree, PyTree]:
            return self._forward(params, state["buffers"], mode, x, batch.y)

        def apply(params: PyTree, x: PyTree) -> tuple[PyTree, PyTree]:
            return forward(params, x)[:2]

        params = self._whole(params)
        prediction, aux, buffers = forward(params, batch.x)
        progress = state["count"] / steps
        return Step(params, batch, prediction, aux, mode.fitted, key, progress, apply, recipe_state), buffers

    def _loss_scale(self, state: State, key: jax.Array, train: Batch, usual: Callable[[Step], Any]) -> Any:
        """The norm of the loss's first gradient over the `usual` loss's, or 1 where they cannot be compared.

        An inherited clipping limit is multiplied by it. Otherwise an idea that only rescales the loss would
        clip more or less than the baseline, which tuning `lr` cannot undo, and could win by that.
        """
        transform_key, loss_key = jax.random.split(self._key(SIZE))
        first = jax.tree.map(lambda a: a[: self.recalibration[1]], train)
        batch, fitted = self._transformed(transform_key, first, state["fitted"], jnp.zeros(()))
        view = functools.partial(self._view, state, batch, Mode(True, key, fitted), 1)

        def losses(params: PyTree) -> jax.Array:
            step = view(params, loss_key, state["recipe_state"])[0]
            value = _loss(self.recipe.loss, step)
            try:
                return jnp.stack([value, _loss(usual, step)])
            except Exception:  # the idea's model predicts something that the usual loss cannot take
                return jnp.stack([value, value])

        with self._blame("loss"):
            both, gradient = jax.vjp(losses, state["params"])
            # A loop, so that the backward pass is compiled once.
            norms = jax.lax.map(
                lambda one: optimizers.finite_norm(gradient(one)), jnp.eye(2, dtype=both.dtype)
            )
        ratio = norms[0] / norms[1]
        return jnp.where(jnp.isfinite(ratio) & (ratio > 0), ratio, 1)

    def _recalibrated(self, params: PyTree, state: State, train: Batch) -> PyTree:
        """BatchNorm's statistics for the scored weights: a plain mean over training batches.

        After a short training the running averages still hold their start, and earlier weights' values.
        """
        count, size = self.recalibration
        batches = jax.tree.map(lambda a: a[: count * size].reshape(count, size, *a.shape[1:]), train)

        def average(stats: PyTree, numbered: tuple[jax.Array, Batch]) -> tuple[PyTree, None]:
            index, batch = numbered
            transform_key, key = jax.random.split(jax.random.fold_in(self._key(RECALIBRATE), index))
            batch, fitted = self._transformed(transform_key, batch, state["fitted"], jnp.asarray(_AT_THE_END))
            _, _, buffers = self._forward(params, state["buffers"], Mode(True, key, fitted, True), *batch)

            def with_batch(mean: jax.Array, of_batch: jax.Array) -> jax.Array:
                if not jnp.issubdtype(mean.dtype, jnp.floating):
                    return of_batch
                return jnp.where(index, mean + (of_batch - mean) / (index + 1), of_batch)

            return guards.like(stats, jax.tree.map(with_batch, stats, buffers["batch_stats"])), None

        return jax.lax.scan(average, state["buffers"]["batch_stats"], (jnp.arange(count), batches))[0]

    def _transformed(
        self, key: jax.Array, batch: Batch, fitted: PyTree, progress: Any
    ) -> tuple[Batch, PyTree]:
        """The step's batch and its `fitted`, to which `transform` may add entries for this step's loss."""
        given = in_new_containers(fitted)
        kept = dict(given)
        with self._blame("transform"), guards.read_only(fitted=kept):
            batch = self.recipe.transform(key, batch, given, progress)
            kept |= {name: given.get(name) for name in kept}
            if not isinstance(batch, tuple) or len(batch) != 2:
                raise InputError(f"it must return a Batch(x, y); got a {type(batch).__name__}.")
        return Batch(*batch), given


def _tensors(state: State) -> dict[str, PyTree]:
    return {"weight": state["params"], "state": state["recipe_state"]}


def _loss(loss: Callable[[Step], Any], step: Step) -> jax.Array:
    with guards.read_only(**{"step.fitted": step.fitted, "step.state": step.state}):
        return guards.scalar(guards.without_broadcast(lambda: loss(step), step.prediction, step.batch.y))
