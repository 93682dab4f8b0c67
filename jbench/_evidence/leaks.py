"""Signs that a win comes from the answers, and not from the idea."""

import math
from collections.abc import Iterator

from scipy import special

from jbench._evidence.figures import figure, operations
from jbench._runs.details import Pretrained, TrainingRecord
from jbench._runs.table import ArmRuns, PairedRuns, ResultWarning

_FLOOR_LEVEL = 0.001
_FLOOR_PRECISION = 0.01  # a floor may itself be an estimate
_STAGE_WORK = 0.25  # of the other arm's training


def find(runs: PairedRuns) -> Iterator[ResultWarning]:
    for arm, other in (runs.arms, runs.arms[::-1]):
        stated, wins = arm.details.training or TrainingRecord(), arm is runs.winner
        if arm.details.leaks.sees_future and not arm.details.leaks.mixes_rows:
            yield ResultWarning(
                "sees_future",
                f"After training, the {arm.role}'s prediction at a position changes with later inputs, so it "
                "can read its answers. Mask its attention, and pad its convolutions on the left only.",
                True,
            )
        if arm.details.leaks.mixes_rows and (arm.details.leaks.sees_future or not stated.transductive):
            remedy = "If that is meant, say so with base.replace(transductive=True)."
            if arm.details.leaks.sees_future:
                remedy = "It also changes with later inputs, so keep the rows apart."
            yield ResultWarning(
                "mixes_rows",
                f"The {arm.role}'s prediction for a row depends on the other test rows, as with a mean over "
                "the batch, a normalisation that is still in training mode, or experts that share their "
                f"capacity between rows. {remedy}",
                arm is not runs.loser,
            )
        if wins and arm.details.leaks.outside_numbers and not stated.outside_data:
            yield ResultWarning(
                "outside_numbers",
                f"The {arm.role} brings {arm.details.leaks.outside_numbers:,} numbers that were made "
                "outside its training. If they come from this data set, they have seen test rows: make them "
                "in prepare or in a jbench.Pretraining. If not, say where they come from with "
                "base.replace(outside_data='...').",
                True,
            )
        if _is_beyond_floor(runs, arm):
            yield ResultWarning(
                "beyond_floor",
                f"The {arm.role} scores {figure(arm.mean)}, and no honest model can expect better than "
                f"{figure(runs.task.floor)}. Look for a way in which it sees the test targets.",
                True,
            )
        hidden = [stage for stage in _unshared_stages(arm, other) if not stage.is_extra_work]
        lead = sum(stage.work for stage in hidden) - sum(stage.work for stage in _unshared_stages(other, arm))
        if other.details.work and lead > _STAGE_WORK * other.details.work.total:
            yield ResultWarning(
                "hidden_work",
                f"Only the {arm.role} has the stage {hidden[0].name!r}, of "
                f"{operations(hidden[0].work)} operations. Give it to the {other.role} too, or say "
                "that this is meant with Pretraining(..., extra_work=True).",
                wins,
            )


def _unshared_stages(arm: ArmRuns, other: ArmRuns) -> list[Pretrained]:
    shared = {stage.key for stage in other.details.stages}
    return [stage for stage in arm.details.stages if stage.key not in shared]


def _is_beyond_floor(runs: PairedRuns, arm: ArmRuns) -> bool:
    if runs.task.floor is None or arm.mean is None or arm.std is None or len(arm.scores) < 2:
        return False
    freedom, lead = len(arm.scores) - 1, runs.task.sign * (runs.task.floor - arm.mean)
    chance = float(special.stdtrit(freedom, 1 - _FLOOR_LEVEL)) * arm.std / math.sqrt(freedom)
    return lead > chance + _FLOOR_PRECISION * abs(runs.task.floor)
