"""What one run does, as pure functions of arrays: set up, take a step, score, check."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jbench._check import Check, Trained
from jbench._engine import jaxprs, optimizers
from jbench._engine.nets import Mode, make_net, split_aux
from jbench._errors import InputError, blame
from jbench._recipe import Batch, PyTree, Recipe, Step, constant, name_of
from jbench._track import Metric

Hyper = Mapping[str, Any]
Keys = Mapping[str, jax.Array]
_PREPARE, _INIT, _STEPS = range(3)  # branches of the idea's key


@dataclasses.dataclass(frozen=True)
class Blueprint:
    """An idea applied to a baseline, with some hyperparameters fixed.

    Every method calls the idea afresh with the remaining ones, `hyper`, which may be traced.

    Attributes:
        arm: The arm's name, for messages.
        takes: Whether the idea takes a hyperparameter of a given name.
    """

    arm: str
    idea: Callable[..., Any]
    takes: Callable[[str], bool]
    base: Recipe
    fixed: Hyper

    def recipe(self, hyper: Hyper) -> Recipe:
        arguments = {name: value for name, value in {**self.fixed, **hyper}.items() if self.takes(name)}
        with self._blame("function"):
            made = self.idea(self.base, **arguments)
            if isinstance(made, Recipe):
                return made.replace(_facts=self.base._facts)
            if not callable(made):
                found = "nothing" if made is None else f"a {type(made).__name__}"
                raise InputError(
                    f"{name_of(self.idea)} returned {found}. End it with return base.replace(...), "
                    "or return a Flax module."
                )
            return self.base.replace(model=made)

    def setup(self, hyper: Hyper, keys: Keys, train: Batch) -> dict[str, PyTree]:
        """Fit what the idea fits, and initialise the model."""
        recipe = self.recipe(hyper)
        with self._blame("prepare"):
            fitted = recipe.prepare(jax.random.fold_in(keys["idea"], _PREPARE), train)
            if not isinstance(fitted, Mapping):
                raise InputError(f"it must return a dict; got a {type(fitted).__name__}.")
            fitted = jax.tree.map(lambda a: a if jaxprs.is_key(a) else jnp.asarray(a), dict(fitted))
        with self._blame("model"):
            x = jax.tree.map(lambda a: a[:2], train.x)
            params, state = make_net(recipe.model, keys["init"]).init(x, Mode(True, keys["init"], fitted))
        with self._blame("init"):
            params = _like(params, recipe.init(jax.random.fold_in(keys["idea"], _INIT), params, train))
        return {"params": params, "state": state, "fitted": fitted}

    def begin(self, hyper: Hyper, params: PyTree) -> PyTree:
        """The optimizer's first state."""
        recipe = self.recipe(hyper)
        with self._blame("optimizer"):
            return optimizers.make(recipe, self._lr(hyper)).init(params)

    def step(
        self,
        hyper: Hyper,
        decay: jax.Array,
        keys: Keys,
        carry: dict[str, PyTree],
        fitted: dict[str, Any],
        batch: Batch,
        index: jax.Array,
        total: jax.Array,
    ) -> tuple[dict[str, PyTree], jax.Array]:
        """One update. Returns the next carry and the loss."""
        recipe, progress = self.recipe(hyper), index / total
        steps_key = jax.random.fold_in(keys["idea"], _STEPS)
        transform_key, loss_key = jax.random.split(jax.random.fold_in(steps_key, index))
        mode = Mode(True, jax.random.fold_in(keys["model"], index), fitted)
        with self._blame("transform"):
            batch = recipe.transform(transform_key, batch, fitted)
            if not isinstance(batch, tuple) or len(batch) != 2:
                raise InputError(f"it must return a Batch(x, y); got a {type(batch).__name__}.")
            batch = Batch(*batch)
        with self._blame("model"):
            net = make_net(recipe.model, keys["init"])

        def forward(params: PyTree, x: PyTree) -> tuple[PyTree, PyTree, PyTree]:
            with self._blame("model"):
                output = net.apply(params, carry["state"], mode, x)
            return *split_aux(output, batch.y), output.state

        def objective(params: PyTree) -> tuple[jax.Array, PyTree]:
            prediction, aux, state = forward(params, batch.x)
            step = Step(
                params, batch, prediction, aux, fitted, loss_key, progress, lambda *a: forward(*a)[:2]
            )
            with self._blame("loss"):
                return _scalar(lambda: recipe.loss(step), prediction, batch.y), state

        params = carry["params"]
        with self._blame("loss"):
            (loss, state), grads = jax.value_and_grad(objective, has_aux=True)(params)
        with self._blame("schedule"):
            multiplier = recipe.schedule(progress)
            if jnp.shape(multiplier) != ():
                raise InputError(f"it must return a scalar; got shape {jnp.shape(multiplier)}.")
            lr = self._lr(hyper) * multiplier
        with self._blame("optimizer"):

            def update_at(lr: Any) -> tuple[PyTree, PyTree]:
                return optimizers.update(
                    recipe, lr, carry["opt"], params, loss, grads, lambda p: objective(p)[0]
                )

            updates, opt_state = update_at(lr)
            if recipe.schedule is not constant:
                optimizers.require_lr_is_read(update_at, lr)
            updates = jax.tree.map(lambda u, p: u - lr * decay * p, updates, params)
            params, opt_state = optax.apply_updates(params, updates), _like(carry["opt"], opt_state)
        with self._blame("model"):
            return {"params": params, "state": _like(carry["state"], state), "opt": opt_state}, loss

    def finish(self, hyper: Hyper, carry: dict[str, PyTree]) -> PyTree:
        """The weights that are scored."""
        recipe = self.recipe(hyper)
        with self._blame("eval_params"):
            return _like(carry["params"], recipe.eval_params(carry["params"], carry["opt"]))

    def trained(
        self, hyper: Hyper, keys: Keys, model: dict[str, PyTree], fitted: PyTree, batch: Batch
    ) -> Trained:
        """The model in evaluation mode."""
        with self._blame("model"):
            net = make_net(self.recipe(hyper).model, keys["init"])
        mode = Mode(False, jax.random.fold_in(keys["eval"], 1), fitted)

        def call(*args: Any, **kwargs: Any) -> Any:
            with self._blame("model"):
                return net.apply(model["params"], model["state"], mode, *args, **kwargs)

        def predict(x: PyTree) -> PyTree:
            return split_aux(call(x), batch.y)[0]

        return Trained(
            model["params"], predict, lambda *a, **k: call(*a, **k).value, fitted, batch, keys["eval"]
        )

    def score(self, metric: Metric, trained: Trained) -> tuple[jax.Array, PyTree]:
        """The metric and the prediction. A diverged model scores NaN, even on a metric such as accuracy."""
        batch = trained.batch
        prediction = trained.predict(batch.x)

        def predict(x: PyTree) -> PyTree:
            return prediction if x is batch.x else trained.predict(x)

        with self._blame(f"metric {metric.name!r}"):
            value = _scalar(lambda: metric.fn(predict, batch, trained.key), prediction, batch.y)
        sound = [jnp.all(leaf < jnp.inf) for leaf in _floats(prediction)]  # a masked logit may be -inf
        sound += [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(trained.params)]
        return jnp.where(jnp.array(sound, bool).all(), value, jnp.nan), prediction

    def measure(self, checks: Sequence[Check], trained: Trained) -> list[dict[str, Any]]:
        """Each check's value, and the lines of its picture."""
        measured = []
        for check in checks:
            with self._blame(f"check {check.name!r}"):
                lines = check.picture.fn(trained) if check.picture else {}
                measured.append(
                    {
                        "value": _scalar(functools.partial(check.fn, trained), None, None),
                        "lines": {
                            str(k): jnp.broadcast_arrays(*map(jnp.atleast_2d, xy)) for k, xy in lines.items()
                        },
                    }
                )
        return measured

    def _lr(self, hyper: Hyper) -> Any:
        return {**self.fixed, **hyper}["lr"]

    def _blame(self, part: str) -> Any:
        return blame(f"the {self.arm}'s {part}")


def _scalar(fn: Callable[[], Any], prediction: PyTree, target: PyTree) -> jax.Array:
    """`fn()` as a float scalar, unless it broadcasts the prediction against the target."""
    if (blown_up := _blown_up(prediction, target)) and jaxprs.makes_shape(
        jax.make_jaxpr(fn)(), blown_up, {prediction.shape, target.shape}
    ):
        raise InputError(
            f"the prediction of shape {prediction.shape} and the target of shape {target.shape} "
            f"broadcast to {blown_up}. Give them one shape."
        )
    value = fn()
    if not isinstance(value, int | float) and getattr(value, "shape", None) != ():
        found = f"shape {value.shape}" if hasattr(value, "shape") else f"a {type(value).__name__}"
        raise InputError(f"it must return a scalar; got {found}. Reduce it, for example with .mean().")
    return jnp.asarray(value).astype(float)


def _blown_up(prediction: PyTree, target: PyTree) -> tuple[int, ...] | None:
    """The shape the two would broadcast to, if it is larger than either."""
    try:
        shape = jnp.broadcast_shapes(prediction.shape, target.shape)
    except (AttributeError, ValueError):
        return None
    return shape if shape not in (prediction.shape, target.shape) else None


def _like(old: PyTree, new: PyTree) -> PyTree:
    """`new` in the dtypes of `old`, whose structure and shapes it must have."""
    before, after = (jax.tree.map(jnp.shape, tree) for tree in (old, new))
    if jaxprs.structure(old) != jaxprs.structure(new) or jax.tree.leaves(before) != jax.tree.leaves(after):
        raise InputError(f"it must keep the structure and shapes it is given, {before}; got {after}.")

    def cast(a: Any, b: Any) -> Any:
        if jaxprs.is_key(a):
            return b
        a, b = jnp.asarray(a), jnp.asarray(b)
        if jnp.issubdtype(b.dtype, jnp.inexact) and not jnp.issubdtype(a.dtype, jnp.inexact):
            raise InputError(f"a value that starts as {a.dtype} becomes {b.dtype}. Start it as a float.")
        return b.astype(a.dtype)

    return jax.tree.map(cast, old, new)


def _floats(tree: PyTree) -> list[jax.Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)]
