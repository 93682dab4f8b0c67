"""An idea's checks: what they claim, and their values on the test seeds."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbench._backends.jax.arm import TrackArm
from jbench._backends.jax.engine.pipeline import Pipeline
from jbench._backends.jax.engine.runner import column
from jbench._backends.jax.trainer import Trainer
from jbench._backends.protocol import Trial
from jbench._runs.details import CheckRuns, Drawing, Lines
from jbench._spec.check import Check, Picture
from jbench._spec.signature import Config
from jbench._stats.mechanism import Claim
from jbench._support.errors import blame

_PICTURE_LINES, _PICTURE_POINTS = 64, 256


def claims(arm: TrackArm, config: Config) -> list[tuple[Check, Claim]]:
    found = []
    for check in arm.method(config).written.checks:
        with blame(f"check {check.name!r}", arm=arm.name):
            bounds = {name: getattr(check, name) for name in ("near", "tol", "at_most", "at_least")}
            numbers = {name: float(value) for name, value in bounds.items() if value is not None}
        found.append((check, Claim(**numbers, vs_baseline=check.vs_baseline)))
    return found


def measured(trainer: Trainer, baseline: Sequence[Trial], idea: Sequence[Trial]) -> list[CheckRuns]:
    """The checks that the idea has on every seed, whose settings may differ."""
    arm = idea[0].arm
    distinct = {arm.identity(trial.config): trial.config for trial in idea}
    claimed = {key: claims(arm, config) for key, config in distinct.items()}
    by_seed = [claimed[arm.identity(trial.config)] for trial in idea]
    checked = [outputs.get("checks", []) for outputs in trainer.tested(idea)]
    of_idea = list(map(_by_name, by_seed, checked))
    rivals = _on_baseline(trainer, baseline, idea, by_seed)
    found = []
    for name, (check, claim) in _by_name(by_seed[0], by_seed[0]).items():
        if not all(name in measures for measures in of_idea):
            continue
        by_role = {"baseline": [measures[name] for measures in rivals]} if check.vs_baseline else {}
        by_role["idea"] = [measures[name] for measures in of_idea]
        values = {role: column(seeds, "value") for role, seeds in by_role.items()}
        scores, rival = values["idea"], values.get("baseline")
        lines = {role: seeds[0]["lines"] for role, seeds in by_role.items()}
        drawing = _drawing(check.picture, lines) if check.picture else None
        found.append(CheckRuns(check.name, claim, bool(check.by_construction), scores, rival, drawing))
    return found


def _on_baseline(
    trainer: Trainer,
    baseline: Sequence[Trial],
    idea: Sequence[Trial],
    by_seed: Sequence[Sequence[tuple[Check, Claim]]],
) -> list[dict[Any, Any]]:
    """For each seed, the idea's `vs_baseline` checks on the baseline's model."""
    groups = collections.defaultdict(list)
    for index, trial in enumerate(idea):
        groups[trial.arm.identity(trial.config)].append(index)
    found: list[dict[Any, Any]] = [{} for _ in idea]
    for members in groups.values():
        (arm, _, config), claimed = idea[members[0]], by_seed[members[0]]
        paired = {name: check for name, (check, _) in _by_name(claimed, claimed).items() if check.vs_baseline}
        if not paired:
            continue
        wanted = functools.partial(_rival_checks, list(paired.values()), arm.fitted(config))
        of_baseline = trainer.outputs([baseline[i] for i in members], wanted)
        for index, outputs in zip(members, of_baseline, strict=True):
            found[index] = dict(zip(paired, outputs["checks"], strict=True))
    return found


def _rival_checks(checks: Sequence[Check], fitted: Any, arm: TrackArm, pipeline: Pipeline) -> dict[str, Any]:
    return {"checks": pipeline.rival_checks(checks, fitted)}


def _by_name(claimed: Sequence[tuple[Check, Claim]], values: Sequence[Any]) -> dict[Any, Any]:
    """Each check's value under its name, and a count that tells apart checks of one name."""
    names = [check.name for check, _ in claimed]
    return {(name, names[:index].count(name)): values[index] for index, name in enumerate(names)}


def _drawing(picture: Picture, lines: Mapping[str, Mapping[str, Any]]) -> Drawing:
    """Thinned, so that the report stays small."""

    def thinned(values: np.ndarray) -> list[np.ndarray]:
        points = values.shape[-1]
        return list(values.reshape(-1, points)[:_PICTURE_LINES, :: -(-points // _PICTURE_POINTS)])

    series = [
        Lines(label, arm if len(lines) > 1 else None, thinned(x), thinned(y))
        for arm, labelled in lines.items()
        for label, (x, y) in labelled.items()
    ]
    return Drawing(picture.xlabel, picture.ylabel, picture.log, series)
