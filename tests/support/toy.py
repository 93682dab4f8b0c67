"""A track that compiles and trains in a moment, and ideas whose outcome on it is known."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jbench

VERDICT = re.compile(r"^(idea (better|worse) \(significant\)|no significant win)", re.M)
CONSTANT = 0.41  # the variance of the target
ONE = {"lr": [0.03]}
FIXED = {"grid": ONE, "baseline_grid": ONE}


def generate(key, n):
    x = jax.random.uniform(key, (n, 3), minval=-1, maxval=1)
    return x, jnp.abs(x[:, :1]) + x[:, 1:2]


track = jbench.Track(
    name="toy",
    generate=generate,
    baseline=jbench.models.MLP(1, width=16, depth=1),
    n_train=100,
    n_val=64,
    n_test=64,
    epochs=20,
    batch_size=32,
    lrs=(0.01, 0.03, 0.1),
)


def identity(base):
    return base


def linear(base):
    """Cannot fit |x|, so it is worse."""
    return base.swap(activation=lambda h: h)


def nonlinear(base):
    """Better than `weak_track`'s linear baseline."""
    return base.swap(activation=jax.nn.relu)


def penalty(base, strength=1e-3):
    return base.replace(
        loss=lambda step: base.loss(step) + strength * optax.tree.norm(step.params, squared=True)
    )


weak_track = track.replace(name="weak", baseline=linear(track.baseline))


def scores(idea=None, on=track, **options):
    return jbench.sweep(idea, on, **{"grid": ONE, **options}).scores


def learns(idea, on=track, **options):
    """The idea trains, and is not the baseline under another name."""
    found = scores(idea, on, seeds=2, **options)
    assert (found < CONSTANT / 3).all()
    assert not np.allclose(found, scores(seeds=2), rtol=1e-5, atol=0)
    return found


def bench(result):
    return result.to_dict()["bench_report"]


def codes(result):
    return {warning.code for warning in result.warnings}


def environment(**changes):
    return {**os.environ, "PYTHONPATH": str(Path(__file__).parent), **changes}


def python(*arguments, cwd=None, check=True, **changes):
    """Run a new interpreter that can import this module."""
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=environment(**changes), timeout=900
    )
    assert done.returncode == 0 or not check, done.stderr
    return done
