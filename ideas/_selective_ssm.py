"""A selective state-space layer, after Gu and Dao (2023), arXiv:2312.00752.

Each channel has a few decaying states, h ← exp(−ΔA)·h + ΔB·x, read as C·h. Where Δ, B and C are fixed, the
layer is a convolution. Where they depend on the token, it can let a blank pass without moving its state.

The paper's block also has a short convolution before this layer. It is left out here, so that selection is
the only way to tell where a token stands.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench.ideas._shared import transformer_of


class StateSpace(nn.Module):
    width: int
    states: int
    selective: bool

    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        x, gate = jnp.split(nn.Dense(2 * self.width)(h), 2, axis=-1)
        x, source = nn.silu(x), h if self.selective else jnp.ones_like(h[..., :1])
        step = nn.softplus(nn.Dense(self.width)(source) + jnp.linspace(-4, 0, self.width)[None, None])
        b, c = (nn.Dense(self.states)(source)[..., None] for _ in range(2))
        start = jnp.log(jnp.arange(1.0, self.states + 1))[None, :, None].repeat(self.width, 2)
        rates = jnp.exp(start + self.param("log_rate_change", nn.initializers.zeros, start.shape))
        self.sow("intermediates", "step", step)

        def advance(state: jax.Array, now: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
            x, step, b, c = now
            state = jnp.exp(-step[:, None] * rates) * state + b * (step * x)[:, None]
            return state, (c * state).sum(1)

        empty = jnp.zeros((len(h), self.states, self.width))
        read = jax.lax.scan(advance, empty, [a.swapaxes(0, 1) for a in (x, step, b, c)])[1].swapaxes(0, 1)
        return nn.Dense(self.width)((read + x) * nn.silu(gate))


def selective_ssm(base: jbench.Recipe, selective: bool = True, states: int = 4) -> jbench.Recipe:
    """Replace the mixer by a state-space layer whose steps depend on the token, unless `selective` is False.

    Example:
        >>> fixed = functools.partial(jbench.ideas.selective_ssm, selective=False)
        >>> jbench.compare("selective_ssm", "selective_copy", baseline=fixed)
    """
    transformer_of(base)
    if base.spec.x.ndim != 1:
        raise jbench.NotApplicable("needs one token at each position")

    def selection(trained: jbench.Trained) -> jax.Array:
        """The first layer's step at other tokens, over that at the most common token."""
        x = trained.batch.x
        step = jax.tree.leaves(trained.aux(x))[0].mean(-1)
        counts = jax.nn.one_hot(x.ravel(), base.model.vocabulary).sum(0)  # bincount would be a scatter
        is_filler = x == counts.argmax()
        return step.mean(where=~is_filler) / step.mean(where=is_filler)

    check = jbench.Check("step at a symbol over step at a blank", selection, at_least=1.5)
    recipe = base.swap(mixer=functools.partial(StateSpace, states=states, selective=selective))
    return recipe.replace(checks=(*base.checks, check)) if selective else recipe
