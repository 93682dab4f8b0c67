"""Calling an idea: from the baseline and a configuration to the whole method that it describes."""

import dataclasses
from typing import Any

import numpy as np

from jbench._models.model import is_model, parts_of
from jbench._spec import standard_training
from jbench._spec.learner import Learner
from jbench._spec.recipe import Recipe
from jbench._spec.registry import Idea
from jbench._spec.signature import Config, Signature
from jbench._support.errors import InputError
from jbench._support.names import name_of


def unchanged(base: Recipe) -> Recipe:
    return base


def apply_idea(idea: Idea, base: Any, config: Config) -> Any:
    """The whole `Recipe` or `Learner` that an idea gives at a configuration, whose values may be traced."""
    signature = Signature(idea)
    ours = [name for name in standard_training.KEYS if name in config and not signature.takes(name)]
    base = standard_training.with_values(base, {name: config[name] for name in ours})
    given = _private_copy(base)
    inherited = dict(vars(given))
    made = idea(given, **signature.arguments(config))
    sets_decay = "weight_decay" in config and not signature.takes("weight_decay")
    sets_batch_size = "batch_size" in config and not signature.takes("batch_size")
    if isinstance(made, Learner):
        if sets_decay:
            raise InputError(
                "jbench cannot apply weight_decay to a Learner. Make it an argument of the idea, "
                "and apply it in step."
            )
        if sets_batch_size:
            raise InputError(
                "A Learner has the track's batch size. Pass batch_size= to set it for both arms."
            )
        return made.replace(schedule=made.schedule or base.schedule, _shapes=base._shapes)
    if not isinstance(made, Recipe):
        made = given.replace(model=_bare_model(idea, base, made))
    # A recipe that was not made by `replace` has no record of what was set.
    changed = [name for name, value in vars(made).items() if value is not inherited.get(name)]
    made = dataclasses.replace(made, _set=made._set.union(changed), _shapes=base._shapes)
    if sets_batch_size:
        made = made.replace(batch_size=config["batch_size"])
    if sets_decay:
        made = made.replace(weight_decay=config["weight_decay"])
    elif signature.takes("weight_decay") and "weight_decay" not in made._set:
        made = made.replace(weight_decay=0.0)  # the idea applies its argument itself
    return _with_losses_to_compare(made, base)


def _with_losses_to_compare(made: Recipe, base: Any) -> Recipe:
    """Note what a new loss's size is measured against: for an inherited `clip`, and for the record."""
    if not isinstance(base, Recipe) or made.loss == base.loss:
        return made
    inherits_clip = made.clip is not None and "clip" not in made._set
    clip_loss = (base._clip_loss or base.loss) if inherits_clip else made._clip_loss
    return made.replace(_clip_loss=clip_loss, _track_loss=base._track_loss or base.loss)


def _bare_model(idea: Idea, base: Any, made: Any) -> Any:
    if is_model(made) and isinstance(base, Recipe):
        return made
    found = "nothing" if made is None else f"a {type(made).__name__}"
    others = "a model or a jbench.Learner" if isinstance(base, Recipe) else "a whole jbench.Recipe"
    raise InputError(
        f"{name_of(idea)} returned {found}. End it with return base.replace(...), or return {others}."
    )


def _private_copy(value: Any) -> Any:
    """A copy that an idea may write into without changing the baseline. Functions are shared."""
    if isinstance(value, Recipe | Learner):
        value = dataclasses.replace(
            value, **{name: _private_copy(field) for name, field in vars(value).items()}
        )
    elif parts := parts_of(value):
        value = value.clone(**{name: _private_copy(part) for name, part in parts.items()})
    elif type(value) in (list, tuple):
        value = type(value)(map(_private_copy, value))
    elif type(value) is dict:
        value = {key: _private_copy(item) for key, item in value.items()}
    elif type(value) is np.ndarray:
        value = value.view()
        value.flags.writeable = False
    return value
