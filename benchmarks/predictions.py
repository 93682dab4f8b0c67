"""What the literature predicts for ideas of many fields: each with its track, its metric and its budget."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from held_out_changes import layer_norm

import jbench

BETTER, WORSE = "idea better (significant)", "idea worse (significant)"
CONTESTED = "contested"  # a criterion whose row is run, and not scored


class Prediction(NamedTuple):
    """`holds` is the whole of the test for agreement, and `criterion` says it in words."""

    idea: Any
    finding: str
    setting: str
    track: Callable[[], jbench.Track]
    options: dict[str, Any]
    criterion: str
    holds: Callable[[jbench.Result], bool]


def track(name: str, parts: dict[str, Any] | None = None, **fields: Any) -> Callable[[], jbench.Track]:
    def make() -> jbench.Track:
        found = jbench.get_track(name).replace(**fields)
        return found.replace(baseline=found.baseline.swap(**parts)) if parts else found

    return make


def formula(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    """exp(sin πx + y²) on ±1, the first example of Liu et al. (2024), with inputs of unit variance."""
    x = jax.random.uniform(key, (n, 2), minval=-1, maxval=1)
    return 3**0.5 * x, jnp.exp(jnp.sin(jnp.pi * x[:, :1]) + x[:, 1:] ** 2)


def wins(result: jbench.Result, by: float = 0) -> bool:
    return result.verdict == BETTER and abs(result.comparison.delta_rel_pct or 0) >= by


def rms_norm(base: jbench.Recipe) -> jbench.Recipe:
    return base.swap(norm=nn.RMSNorm)


def cosine_to_a_tenth(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(schedule=optax.warmup_cosine_decay_schedule(0.01, 1, 0.05, 1, end_value=0.1))


def linear_to_zero(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(schedule=lambda t: jnp.minimum(0.01 + t / 0.05, (1 - t) / 0.95))


def cooldown(base: jbench.Recipe) -> jbench.Recipe:
    return base.replace(schedule=lambda t: jnp.minimum(jnp.minimum(0.01 + t / 0.05, 1), (1 - t) / 0.2))


PREDICTIONS = [
    Prediction(
        "fourier_features",
        "far better than a plain MLP on a high-frequency signal (Tancik et al. 2020)",
        "`signal`",
        track("signal"),
        {},
        "a win of 50% or more",
        lambda result: wins(result, 50),
    ),
    Prediction(
        "hamiltonian",
        "less energy drift, at about equal one-step loss (Greydanus et al. 2019)",
        "`pendulum`",
        track("pendulum"),
        {"metric": "energy_drift"},
        "a win, with `mse` no more than 15% worse",
        lambda result: wins(result) and result._evidence.secondary[0].test.delta_rel_pct <= 15,
    ),
    Prediction(
        "residual",
        "a very deep network has a lower training error with skip connections (He et al. 2016)",
        "`tabular`, whose test error is its training error, with 21 layers of 16 and LayerNorm",
        track(
            "tabular", {"depth": 21, "width": 16, "activation": nn.relu, "norm": nn.LayerNorm}, batch_size=32
        ),
        {},
        "a win",
        wins,
    ),
    Prediction(
        "chrono_init",
        "a gated RNN learns long gaps much sooner (Tallec and Ollivier 2018)",
        "`adding`",
        track("adding"),
        {},
        "a win of 25% or more",
        lambda result: wins(result, 25),
    ),
    Prediction(
        "short_convolution",
        "a short convolution before attention improves recall in a shallow model (Li et al. 2024)",
        "`multi_query_recall`, one block",
        track("multi_query_recall", {"depth": 1}),
        {},
        "a win",
        wins,
    ),
    Prediction(
        "selective_ssm",
        "beats a time-invariant state-space layer on selective copying (Gu and Dao 2023)",
        "`selective_copy`, width 16, against `selective=False`",
        track("selective_copy", {"width": 16}),
        {"baseline": functools.partial(jbench.ideas.selective_ssm, selective=False)},
        "a win",
        wins,
    ),
    Prediction(
        "negative_eigenvalues",
        "a linear RNN needs them to solve parity (Grazzi et al. 2025)",
        "`parity`, 600 steps on fresh sequences, against `negative=False`",
        track("parity", n_train=9600, steps=600),
        {
            "baseline": functools.partial(jbench.ideas.negative_eigenvalues, negative=False),
            "metric": "long_accuracy",
        },
        "a win, from under 0.6 to over 0.9",
        lambda result: (
            wins(result) and result._evidence.baseline.mean < 0.6 and result._evidence.idea.mean > 0.9
        ),
    ),
    Prediction(
        "kan",
        "at equal parameters, no win over an MLP (Yu et al. 2024)",
        "`tabular`, equal parameters",
        track("tabular"),
        {"match": "params"},
        "no win",
        lambda result: not wins(result),
    ),
    Prediction(
        "kan",
        "except on symbolic formulas",
        "exp(sin πx + y²), equal parameters",
        track("tabular", {"width": 64}, generate=formula),
        {"match": "params"},
        "a win",
        wins,
    ),
    Prediction(
        linear_to_zero,
        "decay to zero beats decay to a tenth (Bergsma et al. 2025)",
        "`language`, against `cosine_to_a_tenth`",
        track("language"),
        {"baseline": cosine_to_a_tenth},
        "a win",
        wins,
    ),
    Prediction(
        rms_norm,
        "RMSNorm is comparable to LayerNorm (Zhang and Sennrich 2019)",
        "`language`, against `layer_norm`",
        track("language"),
        {"baseline": layer_norm, "margin": 0.02},
        "equivalent within 2%",
        lambda result: bool(result.comparison.equivalent),
    ),
    Prediction(
        cooldown,
        "a constant rate with a cooldown matches a cosine (Hägele et al. 2024)",
        "`language`, against `cosine_to_a_tenth`",
        track("language"),
        {"baseline": cosine_to_a_tenth, "margin": 0.02},
        "equivalent within 2%",
        lambda result: bool(result.comparison.equivalent),
    ),
    Prediction(
        "pissa",
        "ties with LoRA once each has its own tuned rate (Lee et al. 2026)",
        "`finetune`, against `lora`",
        track("finetune"),
        {"baseline": "lora", "margin": 0.02},
        "equivalent within 2%",
        lambda result: bool(result.comparison.equivalent),
    ),
    Prediction(
        "dora",
        "ties with LoRA once each has its own tuned rate (Lee et al. 2026)",
        "`finetune`, against `lora`",
        track("finetune"),
        {"baseline": "lora", "margin": 0.02},
        "equivalent within 2%",
        lambda result: bool(result.comparison.equivalent),
    ),
]
