"""What runs. Every call that trains an idea gets its method here, and so does the report's record of it."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jbench._backends.jax.training import units
from jbench._backends.jax.training.descent import Descent
from jbench._backends.jax.training.target_scaling import on_scaled_targets, unscaled
from jbench._data.batch import PyTree
from jbench._data.keys import Keys
from jbench._runs.details import Pretrained, TrainingRecord
from jbench._spec import standard_training
from jbench._spec.check import Trained
from jbench._spec.learner import Learner
from jbench._spec.recipe import Recipe, Unset, all_trainable, constant
from jbench._spec.track import Track
from jbench._support.errors import InputError
from jbench._support.names import listed, name_of

_RECALIBRATION_BATCHES = 64
_NAMES = {optax.adam: "Adam", constant: "a constant rate"}


@dataclasses.dataclass(frozen=True, eq=False)
class Method:
    """An idea at one configuration, on a track.

    Attributes:
        written: The `Recipe` or `Learner` that `apply_idea` gave.
        owner: The name of its arm.
        steps: The length of a run.
    """

    written: Any
    track: Track
    owner: str
    steps: int
    batch_size: int

    @staticmethod
    def of(written: Any, track: Track, owner: str, steps: int) -> "Method":
        """With as many epochs as these `steps` are at the track's batch size."""
        size = getattr(written, "batch_size", None)
        if size and size > track.n_train:
            raise InputError(
                f"The {owner}'s batch_size, {size:,}, exceeds the {track.n_train:,} training rows."
            )
        size, epochs = size or min(track.batch_size, track.n_train), steps / track._steps_per_epoch
        return Method(written, track, owner, max(1, round(epochs * math.ceil(track.n_train / size))), size)

    def learner(self, keys: Keys, fixed: PyTree, lr: Any = None, steps: Any = None) -> Learner:
        """What the engine trains, for one seed. `fixed` has what its stages gave, and its frozen weights."""
        learner = self._unscaled_learner(keys, fixed, lr, steps)
        return on_scaled_targets(learner) if self.track.scale_targets else learner

    def stage(self, index: int) -> "Method":
        """One of its `pretraining`."""
        stage = self.written.pretraining[index]
        track = stage.track or self.track
        shapes = track.baseline._shapes if stage.track else self.written._shapes
        written = stage.method.replace(_shapes=shapes)
        method = Method.of(written, track, f"{self.owner}'s {stage.name}", track._total_steps)
        return dataclasses.replace(method, steps=stage.steps or method.steps)

    @property
    def freezes(self) -> bool:
        """Whether some of its weights are not trained."""
        return isinstance(self.written, Recipe) and self.written.trainable is not all_trainable

    def decay_is_open(self) -> bool:
        """Whether nobody has set its weight decay."""
        return isinstance(self.written, Recipe) and isinstance(self.written.weight_decay, Unset)

    def record(
        self,
        states: Sequence[PyTree],
        typical: PyTree,
        decay_source: str | None,
        stages: Sequence[Pretrained],
    ) -> TrainingRecord:
        """What was trained.

        Args:
            states: Each seed's last state.
            typical: That of a seed at this configuration.
            decay_source: What chose the weight decay, if the recipe did not.
            stages: The trainings that came before it.
        """
        recipe = self.written
        schedule = self._name("schedule", recipe.schedule or constant)
        common = TrainingRecord(
            schedule=schedule,
            scale_targets=self.track.scale_targets,
            pretraining=stages,
            outside_data=str(recipe.outside_data),
            transductive=bool(recipe.transductive),
        )
        if isinstance(recipe, Learner):
            return common
        typical, by_seed = unscaled(typical), [unscaled(state)["scales"] for state in states]
        scales = {name: [float(seed.get(name, 1)) for seed in by_seed] for name in typical["scales"]}
        decay_source = decay_source or ("arm" if "weight_decay" in recipe._set else "track")
        has_statistics = bool(typical["buffers"].get("batch_stats"))
        return common._replace(
            optimizer=self._name("optimizer", recipe.optimizer),
            dtype=recipe.dtype,
            batch_size=recipe.batch_size,
            clip=None if recipe.clip is None else float(recipe.clip),
            clip_scale=scales.get("clip"),
            weight_decay=float(recipe.weight_decay),
            weight_decay_source=decay_source,
            settling_batches=self._recalibration[0] if has_statistics else 0,
            loss_scale=float(np.median(scales.get("loss", 1))),
            loss_response=units.response(recipe, 3.0) if "loss" in scales else "none",
            optimizer_keeps_weights=bool(recipe.weight_decay)
            and units.keeps_weights(recipe, typical["params"]),
        )

    def _unscaled_learner(self, keys: Keys, fixed: PyTree, lr: Any = None, steps: Any = None) -> Learner:
        for index, (stage, given) in enumerate(zip(self.written.pretraining, fixed["stages"], strict=True)):
            stage._trained = functools.cache(functools.partial(self.stage(index)._trained, keys, *given))
        if isinstance(self.written, Learner):
            return self.written
        descent = Descent(self.written, self.owner, keys, fixed.get("frozen"), lr, steps, self._recalibration)
        return descent.learner()

    def _trained(self, keys: Keys, state: PyTree, fixed: PyTree) -> Trained:
        example = jax.tree.map(lambda s: jnp.zeros((1, *s.shape), s.dtype), self.written.spec)
        return self._unscaled_learner(keys, fixed)._trained(unscaled(state), example, keys["eval"])

    @property
    def _recalibration(self) -> tuple[int, int]:
        """At most a quarter as many batches as there are steps, so that it is little of the work."""
        in_an_epoch = self.track.n_train // self.batch_size
        return max(1, min(in_an_epoch, _RECALIBRATION_BATCHES, self.steps // 4)), self.batch_size

    def _name(self, part: str, fn: Any) -> str:
        if isinstance(fn, standard_training.Adam | standard_training.WarmUpAndDecay):
            return str(fn)
        for known, name in _NAMES.items():
            if fn is known:
                return name
        inner = getattr(fn, "func", fn)
        for package in (optax, optax.contrib):
            if inner is getattr(package, name_of(inner), None):
                return f"{package.__name__}.{name_of(fn)}"
        if name_of(fn) not in ("lambda", part):
            return name_of(fn) if " " in name_of(inner) else f"the {part} {name_of(fn)}"
        if used := _optax_names(inner):
            return f"{'an' if part == 'optimizer' else 'a'} {part} built on optax's {listed(used)}"
        return f"the track's {part}" if fn is getattr(self.track.baseline, part, None) else f"a custom {part}"


def _optax_names(fn: Any) -> list[str]:
    """The optimizers and schedules of optax that a function's code calls."""
    names = getattr(getattr(fn, "__code__", None), "co_names", ())
    return [name for name in names if _is_optimizer_or_schedule(name)]


def _is_optimizer_or_schedule(name: str) -> bool:
    if inspect.isfunction(getattr(optax.contrib, name, getattr(optax.schedules, name, None))):
        return True
    found = getattr(optax, name, None)
    if not inspect.isfunction(found) or name.startswith("scale_by"):
        return False
    return "learning_rate" in inspect.signature(found).parameters
