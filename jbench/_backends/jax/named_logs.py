"""The logs of some of an arm's runs, by name."""

from collections.abc import Sequence

import numpy as np

from jbench._backends.jax.engine.runner import Outputs
from jbench._backends.protocol import Trial
from jbench._runs.details import Logs


def logs_of(trials: Sequence[Trial], outputs: Sequence[Outputs]) -> Logs:
    """A run has NaN under a name that its setting does not log, or if its batch size gives it other steps."""
    trainings = [trial.arm.pipeline(trial.config).training for trial in trials]
    steps = trainings[0].logged_steps
    runs = [
        dict(zip(["loss", *training.logged], run["logs"].T.astype(float), strict=True))
        if np.array_equal(training.logged_steps, steps)
        else {}
        for training, run in zip(trainings, outputs, strict=True)
    ]
    names = dict.fromkeys(name for run in runs for name in run)
    lacking = np.full(len(steps), np.nan)
    return Logs(steps, {name: [run.get(name, lacking) for run in runs] for name in names})
