"""The logs of some of an arm's runs, by name."""

from collections.abc import Sequence

import numpy as np

from jbench._backends.jax.engine.runner import Outputs
from jbench._backends.protocol import Trial
from jbench._runs.details import Logs


def logs_of(trials: Sequence[Trial], outputs: Sequence[Outputs]) -> Logs:
    """Runs at different settings may log different names. A run has NaN under a name that it lacks."""
    trainings = [trial.arm.pipeline(trial.config).training for trial in trials]
    steps = trainings[0].logged_steps
    runs = [
        dict(zip(["loss", *training.logged], run["logs"].T.astype(float), strict=True))
        for training, run in zip(trainings, outputs, strict=True)
    ]
    names = dict.fromkeys(name for run in runs for name in run)
    lacking = np.full(len(steps), np.nan)
    return Logs(steps, {name: [run.get(name, lacking) for run in runs] for name in names})
