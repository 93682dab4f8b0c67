"""Arms that the user has tuned already."""

from jbench._backends.protocol import Arm, Backend
from jbench._spec.grid import SearchSpace
from jbench._support.errors import InputError


def as_given(backend: Backend, arm: Arm) -> SearchSpace:
    """Its one configuration, with a rate that the user has stated."""
    space, argument = arm.space, "baseline_grid" if arm.name == "baseline" else "grid"
    settings = [one for one in space.settings if one.get("stage_lr_factor", 1) == 1]
    lrs = {config["lr"] for config in space.configs} if space.lists_rates else {backend.default_lr}
    if None in lrs:
        raise InputError(
            f"tuned=True needs the {arm.name}'s learning rate. Give it as {argument}={{'lr': ...}}."
        )
    if len(lrs) * len(settings) > 1:
        raise InputError(
            f"tuned=True needs one configuration of the {arm.name}, and it has several. Give {argument} one "
            "value for each key."
        )
    [lr], [setting] = lrs, settings
    return SearchSpace([{"lr": lr, **setting}], True, frozenset([lr or 0]), lists_rates=True)
