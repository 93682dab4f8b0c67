"""More changes whose effect on large models is known. None was run while `language` was designed."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from known_changes import Convolution, with_activation

import jbench
from jbench import Recipe
from jbench.models import Heads, Layers

REFRESH = 10  # steps between the eigendecompositions of SOAP and Shampoo
B1, B2 = 0.95, 0.95


def preconditioned(base: Recipe, direction: Callable[..., Any]) -> Recipe:
    """The blocks' matrices move along `direction`, which gets the eigenbases of their gradients' moments."""

    def init(params: Any) -> Any:
        def of(matrix: jax.Array) -> dict[str, Any]:
            eyes = [jnp.eye(size) for size in matrix.shape]
            bases = [(jnp.ones(len(eye)), eye) for eye in eyes]
            return {"m": 0 * matrix, "v": 0 * matrix, "moments": [0 * eye for eye in eyes], "bases": bases}

        return jnp.int32(0), list(map(of, jax.tree.leaves(params)))

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count, steps, states = state[0] + 1, [], []
        for grad, own in zip(jax.tree.leaves(grads), state[1], strict=True):
            moments = optax.incremental_update([grad @ grad.T, grad.T @ grad], own["moments"], 1 - B2)
            bases = jax.lax.cond(
                count % REFRESH == 1,
                lambda moments, _: [tuple(jnp.linalg.eigh(moment)) for moment in moments],
                lambda _, old: old,
                moments,
                own["bases"],
            )
            m = optax.incremental_update(grad, own["m"], 1 - B1)
            step, v = direction(grad, m / (1 - B1**count), own["v"], 1 - B2**count, *bases)
            steps.append(step)
            states.append({"m": m, "v": v, "moments": moments, "bases": bases})
        return jax.tree.unflatten(jax.tree.structure(grads), steps), (count, states)

    def is_hidden(params: Any) -> Any:
        return jax.tree.map_with_path(lambda path, leaf: leaf.ndim == 2 and len(path) > 2, params)

    def optimizer(lr: Any) -> optax.GradientTransformation:
        hidden = optax.chain(optax.GradientTransformation(init, update), optax.scale(-lr))
        return optax.partition({True: hidden, False: base.optimizer(lr)}, is_hidden)

    return base.replace(optimizer=optimizer)


def soap(base: Recipe) -> Recipe:
    """Adam in those bases."""

    def direction(grad: Any, m: Any, v: Any, correction: Any, left: Any, right: Any) -> tuple[Any, Any]:
        (_, left), (_, right) = left, right
        v = optax.incremental_update((left.T @ grad @ right) ** 2, v, 1 - B2)
        return left @ (left.T @ m @ right / (jnp.sqrt(v / correction) + 1e-8)) @ right.T, v

    return preconditioned(base, direction)


def shampoo(base: Recipe) -> Recipe:
    """With the length of Adam's step."""

    def inverse_root(values: jax.Array, vectors: jax.Array) -> jax.Array:
        return vectors * (values.clip(0) + 1e-6 * values.max() + 1e-30)[None] ** -0.25 @ vectors.T

    def direction(grad: Any, m: Any, v: Any, correction: Any, left: Any, right: Any) -> tuple[Any, Any]:
        v = optax.incremental_update(grad**2, v, 1 - B2)
        step = inverse_root(*left) @ m @ inverse_root(*right)
        length = jnp.linalg.norm(m / (jnp.sqrt(v / correction) + 1e-8))
        return step * length / (jnp.linalg.norm(step) + 1e-30), v

    return preconditioned(base, direction)


def momentum_warm_up(base: Recipe, steps: int = 500) -> Recipe:
    """Muon, whose momentum rises from 0.85 to 0.95 over its first 500 steps, as in modded-nanogpt."""

    def optimizer(lr: Any) -> optax.GradientTransformation:
        def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
            count, inner = state
            momentum = 0.85 + 0.1 * jnp.minimum(count / steps, 1)
            updates, inner = jbench.ideas.muon(base, momentum).optimizer(lr).update(grads, inner, params)
            return updates, (count + 1, inner)

        start = jbench.ideas.muon(base).optimizer(lr).init
        return optax.GradientTransformation(lambda params: (jnp.int32(0), start(params)), update)

    return base.replace(optimizer=optimizer)


def no_momentum(base: Recipe) -> Recipe:
    return base.replace(optimizer=jbench.ideas.muon(base, 0.0).optimizer)


def lion(base: Recipe) -> Recipe:
    return base.replace(optimizer=lambda lr: optax.lion(lr, weight_decay=0))


def primer(base: Recipe) -> Recipe:
    """Squared ReLU, and a convolution of three taps after each of Q, K and V."""

    def taps(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jnp.full(shape, 0.5 / 3).at[-1].set(0.5)

    def attend(heads: Heads) -> jax.Array:
        q, k, v = (Convolution(3, taps)(own) for own in heads[:3])
        return base.model.attend(heads._replace(q=q, k=k, v=v))

    return with_activation(base, lambda h: nn.relu(h) ** 2).swap(attend=attend)


def half_rotary(base: Recipe) -> Recipe:
    def positions(h: jax.Array) -> jax.Array:
        turning, still = jnp.split(h, 2, axis=-1)
        return jnp.concatenate([jbench.models.rotary(turning), still], axis=-1)

    return base.swap(positions=positions)


def partial_key_offset(base: Recipe) -> Recipe:
    """The half of each key that is not turned comes from the token before."""

    def attend(heads: Heads) -> jax.Array:
        turning, still = jnp.split(heads.k, 2, axis=-1)
        earlier = jnp.concatenate([still[:, :, :1], still[:, :, :-1]], axis=2)
        return base.model.attend(heads._replace(k=jnp.concatenate([turning, earlier], axis=-1)))

    return half_rotary(base).swap(attend=attend)


def geglu(base: Recipe) -> Recipe:
    return base.swap(activation=nn.gelu)


def gelu(base: Recipe) -> Recipe:
    return with_activation(base, nn.gelu)


def elu(base: Recipe) -> Recipe:
    return with_activation(base, nn.elu)


def layer_norm(base: Recipe) -> Recipe:
    return base.swap(norm=nn.LayerNorm)


def rezero(base: Recipe) -> Recipe:
    def block(h: jax.Array, layers: Layers) -> jax.Array:
        weight = layers.param("weight", nn.initializers.zeros, ())
        h += weight * layers.mixer(h)
        return h + weight * layers.mlp(h)

    return base.swap(norm=None, block=block)


def fixup(base: Recipe) -> Recipe:
    """No norms. A branch's last matrix starts at 0 and the others small, and it has a factor and a bias."""

    def block(h: jax.Array, layers: Layers) -> jax.Array:
        for name, layer in (("mixer", layers.mixer), ("mlp", layers.mlp)):
            bias = layers.param(f"{name}_bias", nn.initializers.zeros, ())
            h += layers.param(f"{name}_factor", nn.initializers.ones, ()) * layer(h + bias)
        return h

    def start(path: Any, weights: jax.Array) -> jax.Array:
        names = {part.key for part in path}
        if names & {"out", "unembedding"}:
            return 0 * weights
        return weights * (2 * base.model.depth) ** -0.5 if "kernel" in names else weights

    return base.swap(norm=None, block=block).replace(
        init=lambda key, params, train: jax.tree.map_with_path(start, params)
    )


def multi_query(base: Recipe) -> Recipe:
    return base.swap(kv_heads=1)


def orthogonal_init(base: Recipe) -> Recipe:
    """Each matrix keeps its norm."""

    def start(path: Any, weights: jax.Array) -> jax.Array:
        if path[-1].key != "kernel":
            return weights
        left, values, right = jnp.linalg.svd(weights, full_matrices=False)
        return left @ right * jnp.sqrt(jnp.mean(values**2))

    return base.replace(init=lambda key, params, train: jax.tree.map_with_path(start, params))


class DynamicTanh(nn.Module):
    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        slope = self.param("slope", nn.initializers.constant(0.5), ())
        scale = self.param("scale", nn.initializers.ones, (1, 1, h.shape[-1]))
        return scale * jnp.tanh(slope * h)


def dynamic_tanh(base: Recipe) -> Recipe:
    return base.swap(norm=DynamicTanh)


def z_loss(base: Recipe) -> Recipe:
    def loss(step: jbench.Step) -> jax.Array:
        return base.loss(step) + 1e-4 * step.batch.y.mean(nn.logsumexp(step.prediction, -1) ** 2)

    return base.replace(loss=loss)
