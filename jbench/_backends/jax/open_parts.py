"""The parts of an arm's training that tuning may choose, because neither the user nor the idea has."""

import dataclasses
from typing import Any

import jax.numpy as jnp

from jbench._backends.jax.arm import TrackArm
from jbench._backends.jax.training import units
from jbench._backends.jax.training.method import Method
from jbench._spec import standard_training
from jbench._spec.idea import apply_idea
from jbench._spec.signature import Config
from jbench._support.errors import InputError

STAGE_LR_FACTORS = (1.0, 0.3, 3.0)


def of(arm: TrackArm) -> list[str]:
    """By their keys in a grid."""
    settings = arm.space.settings
    ends = [settings[0], *settings[1:][-1:]]
    usual = {"optimizer": standard_training.adam, "schedule": standard_training.warm_up_and_decay}
    standard = [part for part in usual if getattr(arm.data.baseline, part, None) is usual[part]]
    inherited = [part for part in standard if all(_inherits(arm, setting, part) for setting in ends)]
    names = [name for name, (part, _, _) in standard_training.KEYS.items() if part in inherited]
    if all(arm.method(setting).decay_is_open() for setting in ends) and not _keeps_weights(arm):
        names.append("weight_decay")
    listed = set().union(*settings)
    return [name for name in names if name not in listed and not arm.signature.takes(name)]


def require_inherited(arm: TrackArm) -> None:
    """Refuse a grid that lists values for an optimizer or a schedule that the idea replaces."""
    setting = arm.space.settings[0]
    for name, (part, _, _) in standard_training.KEYS.items():
        if name in setting and not arm.signature.takes(name) and not _inherits(arm, setting, part):
            raise InputError(
                f"The {arm.name} replaces the baseline's {part}, so {name} would be ignored. Make it an "
                "argument of the idea."
            )


def has_untuned_stage(method: Method) -> bool:
    stages = enumerate(method.written.pretraining)
    return any(stage.lr is None or has_untuned_stage(method.stage(index)) for index, stage in stages)


def _keeps_weights(arm: TrackArm) -> bool:
    config = arm.space.configs[0]
    with arm.data.tracing():
        return units.keeps_weights(arm.method(config).written, arm.pipeline(config).traces.params.out)


def _inherits(arm: TrackArm, setting: Config, part: str) -> bool:
    """Whether the idea keeps the baseline's optimizer or schedule, or calls it from its own."""
    setting = {name: value for name, value in setting.items() if arm.signature.takes(name)}
    usual, calls = getattr(arm.data.baseline, part), []
    if getattr(arm.method(setting).written, part, None) is usual:
        return True

    def watched(argument: Any) -> Any:
        calls.append(part)
        return usual(argument)

    def idea(base: Any) -> Any:
        return apply_idea(arm.function, dataclasses.replace(base, **{part: watched}), setting)

    if part == "optimizer":
        arm.variant(idea).trace_step({"lr": 1.0})
    else:
        arm.variant(idea).method({}).written.schedule(jnp.float32(0.5))
    return bool(calls)
