"""What a call asks for."""

import dataclasses
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jbench._backends.protocol import Named
from jbench._plan.seeds import Seeds
from jbench._spec import describe
from jbench._stats.paired import BETTER, MIN_EFFECT, NO_WIN, check_thresholds
from jbench._support.errors import InputError, whole_number
from jbench._support.names import name_of
from jbench._support.secrets import hidden_in_call


@dataclasses.dataclass(frozen=True)
class Plan:
    """Ideas against one baseline on the same seeds. `compare` explains the other fields.

    Attributes:
        ideas, grids: As the user gave them, by the name of their arm. The baseline's is "baseline".
        study: The kind of study that it is a part of, if any.
        labels: What a report is to call an arm, if not by its idea's own name.
        earlier_best: On a ladder, each arm's learning rate on the rung below.
    """

    ideas: Mapping[str, Any]
    seeds: Seeds
    baseline: Any = None
    grids: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    match: str | None = None
    margin: float | None = None
    min_effect: float = MIN_EFFECT
    challenge: bool = False
    max_runs: int | None = None
    tuned: bool = False
    worth: bool = False
    study: str | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    earlier_best: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        check_thresholds(self.margin, self.min_effect)
        if self.max_runs is not None:
            whole_number("max_runs", self.max_runs)
            if self.challenge or self.worth:
                other = "challenge" if self.challenge else "worth"
                raise InputError(f"max_runs cannot be combined with {other}=True. Remove one of the two.")
        if any(idea is None for idea in self.ideas.values()):
            raise InputError(
                "An idea is a function from a Recipe to a Recipe; got None, which is the baseline."
            )

    @property
    def counts_runs(self) -> bool:
        """Whether the user wants no run that the verdict can do without."""
        return self.tuned or self.max_runs is not None

    def measures_worth(self, verdict: str) -> bool:
        """Whether the baseline is to be trained at other lengths after this verdict."""
        if self.worth:
            return verdict != NO_WIN
        return (
            verdict == BETTER and not self.counts_runs and self.study != "scale"
        )  # a ladder shows it anyway

    def how_to_run(self, arm: str, track: Named) -> str:
        """The call that compares one of the ideas again, for a reader."""
        is_auto = len(self.seeds.looks) > 1
        options = {
            "grid": describe.plain(self.grids.get(arm)),
            "baseline_grid": describe.plain(self.grids.get("baseline")),
            "seeds": "auto" if is_auto else _seeds(self.seeds.test),
            "max_seeds": len(self.seeds.test) if is_auto else None,
            "margin": self.margin,
            "min_effect": None if self.min_effect == MIN_EFFECT else self.min_effect,
            "match": self.match,
            **track.options,
            "challenge": self.challenge or None,
            "max_runs": self.max_runs,
            "tuned": self.tuned or None,
            "worth": self.worth or None,
        }
        given = [_reference(self.ideas[arm]), repr(hidden_in_call(track.reference))]
        if self.baseline:
            given.append(f"baseline={_reference(self.baseline)}")
        given += [f"{name}={value!r}" for name, value in options.items() if value is not None]
        return f"jbench.compare({', '.join(given)})"

    def files(self, arm: str, track: Named) -> list[str]:
        """The names of the user's files behind one of the ideas, the baseline and the track."""
        files = describe.file_of(self.baseline), describe.file_of(self.ideas[arm]), track.file
        return list(dict.fromkeys(filter(None, files)))


def _reference(idea: Any) -> str:
    """What names an idea in a call: the text it was given as, its built-in name, or its own name."""
    if isinstance(idea, str) and Path(idea).is_absolute():
        return repr(Path(idea).name)
    if not callable(idea):
        return repr(describe.plain(idea))
    is_built_in = inspect.isfunction(idea) and idea.__module__.startswith("jbench.ideas.")
    return repr(name_of(idea)) if is_built_in else name_of(idea)


def _seeds(seeds: list[int]) -> int | list[int] | None:
    """As a call gives them, or None for the default."""
    if seeds != list(range(len(seeds))):
        return seeds
    return None if len(seeds) == 8 else len(seeds)
