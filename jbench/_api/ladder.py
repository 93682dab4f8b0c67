"""One comparison at each of several sizes, from the smallest up."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jbench._api.options import Options
from jbench._backends.choice import as_script
from jbench._backends.protocol import Models, of_track
from jbench._evidence.evidence import assemble
from jbench._evidence.study import Row
from jbench._plan.experiment import Experiment
from jbench._runs.on_run import RunSender
from jbench._runs.table import Neighbour
from jbench._spec.registry import get_idea, get_track, ladder_of
from jbench._spec.signature import Config
from jbench._support.errors import InputError, is_number, whole_number

_OF_THE_MODEL, _OF_THE_BUDGET = ("width", "depth"), ("steps", "epochs", "batch_size")
_OF_THE_COMPUTE = (*_OF_THE_MODEL, *_OF_THE_BUDGET, "n_train")  # any other size changes the task
_USUAL_RUNGS, _MOST_RUNGS = 3, 100

Sizes = Mapping[str, Any]


class _Setup(NamedTuple):
    track: Any
    idea: Any
    options: Options


class Ladder:
    """Making one checks every rung's sizes, and trains nothing.

    Attributes:
        axis: The first of the sizes, by which rungs are named.
    """

    def __init__(
        self, idea: Any, track: Any, lists: Mapping[str, Sequence[Any]], n_rungs: int | None, options: Options
    ) -> None:
        self._idea, self._options = idea, options
        self._track: Any = track
        if lists:
            rungs = _listed(lists)
        else:
            self._track, rungs = _built_in(track, options)
        if n_rungs is None:
            n_rungs = len(rungs) if lists else _USUAL_RUNGS
        self._rungs = rungs[: whole_number("rungs", n_rungs, 2, len(rungs))]
        self.axis = next(iter(self._rungs[0]))
        self.labels = [f"{self.axis}={rung[self.axis]:g}" for rung in self._rungs]
        self._setups = list(map(self._setup, self._rungs))
        if not as_script(track):
            self._require_growth()

    def climb(self, sender: RunSender) -> Iterator[tuple[Row, Mapping[str, Models]]]:
        """Each rung's search starts from the learning rates of the rung below."""
        earlier_best: dict[str, float] = {}
        below: Config | None = None
        for index, (label, (track, idea, options)) in enumerate(zip(self.labels, self._setups, strict=True)):
            plan = options.plan({"idea": idea}, "scale", len(self._rungs))
            with options.open(track) as backend:
                experiment = Experiment(backend, dataclasses.replace(plan, earlier_best=earlier_best))
                table, models = experiment.run(sender, label)["idea"], experiment.models("idea")
            baseline = experiment.config("baseline")
            neighbour = self._neighbour(index, below or baseline, plan.seeds.test)
            yield Row(label, assemble(table), size=self._rungs[index][self.axis], neighbour=neighbour), models
            earlier_best = {arm: _nearest_power_of_two(experiment.config(arm)["lr"]) for arm in plan.grids}
            below = baseline

    def _neighbour(self, index: int, config: Config, seeds: Sequence[int]) -> Neighbour | None:
        """Where the task changes from rung to rung, the other rungs' errors say nothing of this one's.

        So the baseline is also trained on this rung's task with the compute of the rung below, or for the
        lowest rung with that of the next.
        """
        rung, other = self._rungs[index], self._rungs[abs(index - 1)]
        sizes = {**rung, **{name: size for name, size in other.items() if name in _OF_THE_COMPUTE}}
        if as_script(self._track) or sizes in (rung, other):
            return None
        track, _, options = self._setup(sizes)
        with options.replace(trials=None).open(track) as backend:
            arm = backend.arm("baseline", options.baseline, [dict(config)], metric_only=True)
            [scores] = of_track(backend, "A ladder").sweep(arm, seeds).scores
            return Neighbour(backend.estimate([arm], []).arms["baseline"]["flop"], scores)

    def _setup(self, sizes: Sizes) -> _Setup:
        ideas = [self._options.baseline, self._idea]
        if script := as_script(self._track):
            if twice := {name for idea in ideas for name in idea or {}} & sizes.keys():
                raise InputError(f"{min(twice)} is a size that varies, so neither arm may set it.")
            return _Setup(script.replace(defaults={**script.defaults, **sizes}), self._idea, self._options)
        from jbench._spec.idea import unchanged
        from jbench._spec.sizes import resized, sizes_of

        track = get_track(self._track, **{name: sizes[name] for name in sizes if name not in _OF_THE_COMPUTE})
        if "n_train" in sizes:
            track = track.replace(n_train=sizes["n_train"])
            track.baseline.spec  # noqa: B018  (a data set with too few rows is refused now)
        for part in filter(sizes.__contains__, _OF_THE_MODEL):
            if not (usual := sizes_of(getattr(track.baseline, "model", None), part)):
                raise InputError(
                    f"The baseline of {track.name!r} has no part named {part}. Give its model that field."
                )
            if (factor := whole_number(part, sizes[part]) / max(usual)) != 1:
                ideas = [resized(get_idea(idea or unchanged), part, factor) for idea in ideas]
        budget = {name: whole_number(name, sizes[name]) for name in _OF_THE_BUDGET if name in sizes}
        return _Setup(track, ideas[1], self._options.replace(baseline=ideas[0], **budget))

    def _require_growth(self) -> None:
        """An arm that kept its size while the other grew would show a trend that is not there."""
        lowest, top = self._rungs[0], self._rungs[-1]
        for part in [part for part in _OF_THE_MODEL if lowest.get(part) != top.get(part)]:
            setups = self._setups[0], self._setup({**lowest, part: top[part]})
            baselines, ideas = [setup.options.baseline for setup in setups], [setup.idea for setup in setups]
            arms = ("baseline", baselines, self._options.baseline_grid), ("idea", ideas, self._options.grid)
            with setups[0].options.open(setups[0].track, trains=False) as opened:
                backend = of_track(opened, "A ladder")
                for name, sized, grid in arms:
                    small, large = (backend.arm(name, idea, grid, metric_only=True) for idea in sized)
                    if backend.n_params(small) == backend.n_params(large):
                        raise InputError(
                            f"The {name}'s model does not change with {part}. Build it from "
                            f"base.model.{part}, or give the idea an argument named {part}."
                        )


def _nearest_power_of_two(lr: float) -> float:
    """So that the baseline starts alike beside most ideas, and its runs are in the cache."""
    return 2.0 ** round(math.log2(lr))


def _built_in(track: Any, options: Options) -> tuple[str, list[Sizes]]:
    """The track's name, and its own ladder."""
    found = None if as_script(track) else get_track(track)
    if not (found and (rungs := ladder_of(found))):
        raise InputError(
            "Only 'language' has a ladder of its own. For any other track, give lists of sizes, such as "
            "width=[16, 32, 64], steps=[500, 1000, 2000]."
        )
    if options.steps or options.epochs or options.batch_size or "richness" in found.arguments:
        raise InputError(
            "The track's ladder sets each rung's richness and length. Leave out richness, steps, epochs and "
            "batch_size, or give lists of sizes."
        )
    return found._reference, rungs


def _listed(lists: Mapping[str, Sequence[Any]]) -> list[Sizes]:
    """In rising order of the first size."""
    lengths = {name: len(values) for name, values in lists.items()}
    if len(set(lengths.values())) > 1 or max(lengths.values()) > _MOST_RUNGS:
        raise InputError(f"Each list needs one size for each of at most {_MOST_RUNGS} rungs; got {lengths}.")
    columns = [values.tolist() if hasattr(values, "tolist") else list(values) for values in lists.values()]
    for name, values in zip(lists, columns, strict=True):
        if not all(is_number(value) and 0 < value < math.inf for value in values):
            raise InputError(f"{name} must list positive numbers; got {values!r}.")
    rows = sorted(set(zip(*columns, strict=True)))
    if len(rows) < 2 or any(lower[0] == upper[0] for lower, upper in itertools.pairwise(rows)):
        first = next(iter(lists))
        raise InputError(
            f"{first} names the rungs, so it must list two or more different sizes; got {columns[0]}."
        )
    return [dict(zip(lists, row, strict=True)) for row in rows]
