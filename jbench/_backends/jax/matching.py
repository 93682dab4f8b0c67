"""Arms with the same number of parameters, or with the same work."""

import bisect
import functools
from collections.abc import Iterator, Sequence

from jbench._backends.jax import details
from jbench._backends.jax.arm import TrackArm
from jbench._backends.jax.trainer import Trainer
from jbench._backends.protocol import Trial
from jbench._spec.registry import Idea
from jbench._spec.signature import Config
from jbench._spec.sizes import resized, sizes_of
from jbench._support.errors import InputError, UserCodeError

_WIDEST = 64  # times the baseline's width


def with_params(arm: TrackArm, config: Config, target: int) -> tuple[Idea, int] | None:
    """The arm's idea at the least width that has `target` parameters or more, and their number."""
    given = config.get("width", arm.signature.defaults.get("width"))
    widths = sizes_of(getattr(arm.method(config).written, "model", None), "width")
    widths = widths or sizes_of(getattr(arm.data.baseline, "model", None), "width")
    if not (width := given if type(given) is int else max(widths, default=0)):
        return None

    @functools.cache
    def at(least: int) -> tuple[Idea, int]:
        for candidate in range(least, least + 16):  # some widths must divide, as by the number of heads
            idea = resized(arm.function, "width", candidate / width)
            try:
                return idea, arm.variant(idea).n_params(config)
            except (InputError, UserCodeError):
                continue
        return arm.function, 0

    high = width
    while at(high)[1] < target and high < _WIDEST * width:
        high *= 2
    if at(high)[1] < target or at(2 * width)[1] <= at(width)[1]:
        return None
    return at(1 + bisect.bisect_left(range(1, high), target, key=lambda candidate: at(candidate)[1]))


def with_equal_params(arms: Sequence[TrackArm]) -> Iterator[TrackArm]:
    """The arms, each with as many parameters as the largest idea has at its largest setting."""
    sizes = {idea: max(idea.n_params({"lr": 1.0, **one}) for one in idea.space.settings) for idea in arms[1:]}
    target = max(sizes.values())
    for arm in arms:
        if sizes.get(arm) == target:
            yield arm
        elif grown := with_params(arm, arm.space.configs[0], target):
            yield arm.variant(grown[0], metric_only=False).replace(idea=arm.idea)
        else:
            raise InputError(
                f"match='params' needs the arm {arm.name!r} to have a part named width that can reach "
                f"{target:,} parameters. Give it a model of that size."
            )


def with_equal_work(trainer: Trainer, arms: Sequence[TrackArm]) -> Iterator[TrackArm]:
    """The arms, of which the cheaper ones train for longer."""
    trials = [Trial(arm, 0, arm.space.configs[0]) for arm in arms]
    works = [details.work(trainer, trial) for trial in trials]
    if any(work.is_partial or work.on_host or not work.steps for work in works):
        raise InputError("match='work' needs arms whose work can be counted, and one calls code outside JAX.")
    before = [sum(stage.work for stage in details.stages(trial)) for trial in trials]
    totals = [work.total + earlier for work, earlier in zip(works, before, strict=True)]
    for arm, work, total in zip(arms, works, totals, strict=True):
        steps = round(arm.steps * (1 + (max(totals) - total) / work.steps))
        yield arm.variant(arm.idea, steps, metric_only=False) if total < max(totals) else arm
