"""Four models in Flax's own layers, as users write them, each on a track with a short, plain training."""

import flax.linen as nn
import jax

import jbench


class MLP(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return nn.Dense(1)(nn.relu(nn.Dense(64)(nn.relu(nn.Dense(64)(x)))))


class GRU(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return nn.Dense(2)(nn.RNN(nn.GRUCell(32))(x)[:, -1])


class CNN(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        h = nn.relu(nn.Conv(12, (3, 3))(nn.relu(nn.Conv(12, (3, 3))(x))))
        return nn.Dense(10)(h.reshape(len(h), -1))


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        h = nn.Embed(33, 40)(tokens).sum(2) + self.param("position", nn.initializers.zeros, (1, 13, 40))
        h += nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(h))
        h += nn.Dense(40)(nn.relu(nn.Dense(80)(nn.LayerNorm()(h))))
        return nn.Dense(16)(nn.LayerNorm()(h[:, -1]))


MODELS = {
    "MLP": (MLP, "tabular", 128),
    "GRU": (GRU, "dynamics", 128),
    "CNN": (CNN, "digits", 64),
    "transformer": (Transformer, "recall(pairs=12)", 64),
}
STEPS, LRS = 192, [0.001, 0.003, 0.01]


def track(name: str) -> jbench.Track:
    """A user's own track, which takes only its data and its metrics from a built-in one."""
    model, reference, batch_size = MODELS[name]
    found = jbench.get_track(reference)
    baseline = jbench.Recipe(model(), jbench.losses.cross_entropy if name == "CNN" else found.baseline.loss)
    training = {"batch_size": batch_size, "steps": STEPS, "lrs": LRS}
    if name == "CNN":
        return found.replace(baseline=baseline, n_train=1000, n_val=400, n_test=224, **training)
    sizes = {"n_train": 2000, "n_val": 500, "n_test": 500}
    metrics = [metric for metric in found.metrics if metric.on is None]
    return jbench.Track(name, found.generate, baseline, metrics=metrics, **sizes, **training)


mlp_track, transformer_track = track("MLP"), track("transformer")
