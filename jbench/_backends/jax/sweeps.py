"""One arm's test scores at every configuration and seed, with no tuning."""

from collections.abc import Collection, Sequence

import numpy as np

from jbench._backends.jax.arm import TrackArm
from jbench._backends.jax.engine import chance
from jbench._backends.jax.engine.measures import UNDEFINED
from jbench._backends.jax.engine.pipeline import Pipeline
from jbench._backends.jax.engine.runner import column
from jbench._backends.jax.engine.stages import Output
from jbench._backends.jax.named_logs import logs_of
from jbench._backends.jax.trainer import Trainer
from jbench._backends.protocol import Swept, Trial


def sweep(trainer: Trainer, arm: TrackArm, seeds: Sequence[int], keep: Collection[str]) -> Swept:
    configs = arm.space.configs
    arm.prepare(configs)
    distinct = {arm.identity(config): config for config in configs}.values()
    is_in_steps = any(arm.schedule(config).is_in_steps for config in distinct)
    constant = None
    if "constant" in keep:
        constant = chance.score(arm.data, arm.metric, arm.pipeline(configs[0]).traces.predict.out)

    def wanted(arm: TrackArm, pipeline: Pipeline) -> dict[str, Output | None]:
        outputs = {"test": pipeline.test, "constant": constant}
        if "curves" in keep:
            outputs["curve"] = pipeline.training["curve"]
        if "logs" in keep:
            outputs["logs"] = pipeline.training["logs"]
        if "params" in keep:
            outputs |= {"state": pipeline.training["state"], **pipeline.traces.fixed.inputs}
        return outputs

    found = trainer.outputs([Trial(arm, seed, config) for config in configs for seed in seeds], wanted)
    rows = [found[start : start + len(seeds)] for start in range(0, len(found), len(seeds))]
    scores = np.array([column(row, "test") for row in rows])
    params, models = [], []
    if "params" in keep:
        for config, row in zip(configs, rows, strict=True):
            params.append([arm.pipeline(config).traces.params(**run) for run in row])
            models.append({seed: arm.model(config, seed, run) for seed, run in zip(seeds, row, strict=True)})
    logs = []
    if "logs" in keep:
        for config, row in zip(configs, rows, strict=True):
            logs.append(logs_of([Trial(arm, seed, config) for seed in seeds], row))
    return Swept(
        scores=np.where(scores == UNDEFINED, np.nan, scores),
        n_undefined=int((scores == UNDEFINED).sum()),
        constant=np.array([column(row, "constant") for row in rows]) if constant else None,
        curves=np.array([[run["curve"] for run in row] for row in rows]) if "curves" in keep else None,
        params=params or None,
        models=models,
        schedule_in_steps=is_in_steps,
        timings=arm.cost.totals(),
        logs=logs,
    )
