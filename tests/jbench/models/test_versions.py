import warnings

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest
import toy
from flax import nnx

import jbench
from jbench._models.versions import require_linen


@pytest.mark.parametrize(("version", "line"), [("0.11.1", "--upgrade flax"), ("0.12.2", '"jax!=0.12.2"')])
def test_a_flax_that_does_not_fit_jax_gives_the_pip_line(version, line, monkeypatch):
    def apply(*args, **kwargs):
        raise AttributeError("jax.core.get_opaque_trace_state was removed")

    monkeypatch.setattr(nn.Module, "apply", apply)
    monkeypatch.setattr(jax, "__version__", version)
    with pytest.raises(jbench.InputError, match=f"^Flax .* JAX {version}, so run `pip install {line}`"):
        require_linen()


class Sowing(nnx.Module):
    def __init__(self, rngs):
        self.first, self.last = nnx.Linear(3, 8, rngs=rngs), nnx.Linear(8, 1, rngs=rngs)

    def __call__(self, x):
        hidden = nnx.relu(self.first(x))
        self.sow(nnx.Intermediate, "activity", hidden.mean())
        return self.last(hidden)


def test_an_nnx_model_sows_without_a_deprecation():
    def idea(base, weight=0.0):
        return base.replace(
            model=Sowing, loss=lambda step: base.loss(step) + weight * step.aux["activity"][0]
        )

    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*sow")
        free, penalised = toy.scores(idea, seeds=2, grid={**toy.ONE, "weight": [0.0, 100.0]})
    assert jnp.all(penalised > 2 * free)


class Averaging(nnx.Module):
    def __init__(self, rngs):
        self.heads = nnx.Dict(only=nnx.Linear(3, 1, rngs=rngs))

    def __call__(self, x):
        return sum(head(x) for head in self.heads.values()) / len(self.heads)


class Single(Averaging):
    def __call__(self, x):
        return self.heads["only"](x)


def test_an_nnx_dict_holds_only_the_users_layers():
    def idea(base, model=Single):
        return base.replace(model=model)

    averaging, single = toy.scores(idea, seeds=2, grid={**toy.ONE, "model": [Averaging, Single]})
    assert jnp.allclose(averaging, single, rtol=1e-4)
