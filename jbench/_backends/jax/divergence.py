"""Where a tested run stopped being finite. It is trained once more, with a probe on every tensor."""

import operator
from collections.abc import Sequence

import numpy as np

from jbench._backends.jax.engine.probes import KINDS, Probe
from jbench._backends.jax.engine.step_log import NEVER
from jbench._backends.jax.trainer import Trainer
from jbench._backends.protocol import Trial
from jbench._runs.details import Divergence

_MOST_RUNS = 16  # of an arm


def located(trainer: Trainer, trials: Sequence[Trial]) -> list[Divergence]:
    """For the tested trials whose score or loss is not finite."""
    faulty = [
        trial
        for trial, outputs in zip(trials, trainer.tested(trials), strict=True)
        if not (np.isfinite(outputs["test"]) and np.isfinite(outputs["curve"]).all())
    ][:_MOST_RUNS]
    if not faulty:
        return []
    found = trainer.outputs(
        faulty,
        lambda _, pipeline: {"steps": pipeline.training["first_non_finite"]},
        operator.attrgetter("probed"),
    )
    return [_first(trial, outputs["steps"]) for trial, outputs in zip(faulty, found, strict=True)]


def _first(trial: Trial, steps: np.ndarray) -> Divergence:
    """`steps` has the first step at which the loss, and then each probe, was not finite."""
    step = int(steps.min())
    if step == NEVER:
        return Divergence(trial.seed, "score")
    probes: list[Probe] = [("loss", ""), *trial.arm.pipeline(trial.config).probed.training.logged]
    failed = [probe for probe, at in zip(probes, steps, strict=True) if at == step]
    first = min((kind for kind, _ in failed), key=KINDS.index)
    return Divergence(trial.seed, first, step, [name for kind, name in failed if kind == first and name])
