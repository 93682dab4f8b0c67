"""What a plan asks of whatever trains its arms."""

import abc
import contextlib
import copy
import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from jbench._runs.details import CheckRuns, Controls, Details, Logs
from jbench._runs.table import ResultWarning
from jbench._runs.task import Environment, Task
from jbench._spec.grid import SearchSpace
from jbench._spec.signature import Config
from jbench._stats.rows import SharedRows
from jbench._support.errors import InputError

Models = Mapping[int, Callable[[], Any]]  # by seed, a function that gives the trained model


@dataclasses.dataclass(eq=False)
class Arm:
    """One named side of a comparison. It does not change once it is made.

    Attributes:
        idea, grid: As the user gave them. An idea of None is the baseline.
        steps: The length of its runs, if that is known.
    """

    name: str
    space: SearchSpace
    idea: Any = None
    grid: Any = None
    steps: int = 0

    def has_optimizer_of(self, other: Any) -> bool:
        """Whether a weight decay means the same in both arms."""
        return True

    def replace(self, **fields: Any) -> Self:
        """A copy with some of the fields above changed. It shares all that has been traced."""
        arm = copy.copy(self)
        vars(arm).update(fields)
        return arm

    def with_settings(self, settings: Sequence[Config]) -> Self:
        """The same arm with these settings as its grid."""
        return self.replace(space=SearchSpace([{"lr": 1.0, **setting} for setting in settings]))


# For each arm, the hyperparameters that nobody has set, so that tuning may. They are named as in a grid.
Extras = Mapping[Arm, Collection[str]]


class Trial(NamedTuple):
    """An arm's run at one configuration, on one seed."""

    arm: Any
    seed: int
    config: Config


class Validation(NamedTuple):
    """A trial's validation score, which is NaN if it diverged.

    Attributes:
        ends_search: Whether other rates are pointless.
        constant: The validation score of a constant prediction, if that is known.
    """

    score: float
    ends_search: bool = False
    constant: float = math.nan


class Scores(NamedTuple):
    """A trial's test scores by metric.

    Attributes:
        left_out: On a fixed test set, the scores without each block of its rows.
        unavailable: Why, for each metric that the model cannot take.
    """

    by_metric: Mapping[str, float]
    left_out: Mapping[str, np.ndarray] = {}
    unavailable: Mapping[str, str] = {}


class Tested(NamedTuple):
    """An arm's trial on each test seed, and the one whose configuration is typical of them."""

    trials: Sequence[Trial]
    typical: Trial


class Measured(NamedTuple):
    """All that is known of two tested arms besides their scores."""

    baseline: Details
    idea: Details
    controls: Controls
    checks: Sequence[CheckRuns] = ()
    noticed: Sequence[ResultWarning] = ()


class Named(NamedTuple):
    """How a call names the track, the options that it was opened with, and the user's file behind it."""

    reference: str
    options: Mapping[str, Any]
    file: str | None


class Rivals(NamedTuple):
    """The arms of a challenge.

    Attributes:
        is_partial: Whether the baseline could not be given all that the idea has.
        tricks: The baseline's settings by name, if the plan is to choose among them.
    """

    detail: str
    baseline: Arm
    idea: Arm
    is_partial: bool = False
    tricks: Mapping[str, Config] = {}


class CostEstimate(NamedTuple):
    """What some trials would cost. The fields are those of `jbench.check`'s result.

    Attributes:
        is_partial: Whether `seconds` leaves out work that cannot be counted.
    """

    track: str
    arms: dict[str, dict[str, Any]]
    steps: int | None = None
    shapes: Mapping[str, Any] = {}
    seconds: float | None = None
    is_partial: bool = False


class Swept(NamedTuple):
    """Runs that were not tuned. The arrays are configurations × seeds.

    Attributes:
        scores: On the test set. They are NaN where a run diverged, or where `n_undefined` had no value.
        constant: The test score of a constant prediction, if the metric has one.
        logs: By configuration, if they were to be kept.
    """

    scores: np.ndarray
    n_undefined: int
    constant: np.ndarray | None
    curves: np.ndarray | None
    params: list[list[Any]] | None
    models: Sequence[Models]
    schedule_in_steps: bool
    timings: dict[str, float]
    logs: Sequence[Logs] = ()


class Fingerprint(NamedTuple):
    """All that some arms compute. If they call the host, it is not pure, and is new each time."""

    content: list[Any]
    is_pure: bool


class Backend(contextlib.ExitStack, abc.ABC):
    """A context that trains and scores trials. It never trains one twice if it can help it.

    Attributes:
        directions: "lower" or "higher", for each metric by name. The first metric decides the verdict.
        lrs: The learning rates that tuning starts from.
        best_lr: The best one for the track's own baseline, if it has been measured.
        default_lr: The rate that the user's training has when it is given none, if there is one.
        has_pilots: Whether runs on other seeds may choose a setting, since they see none of the test rows.
        trials: The number of points to draw from ranges, if the user gave one.
        guard_runs: The most runs that it makes in one comparison without being asked.
        counts_runs: Whether the plan limits them, so that none may be made twice.
        parallel_runs: How many runs it makes in about the time of one.
    """

    task: Task
    named: Named
    directions: Mapping[str, str]
    lrs: Sequence[float]
    has_pilots: bool
    trials: int | None
    best_lr: float | None = None
    default_lr: float | None = None
    guard_runs = 0
    counts_runs = False
    parallel_runs = 1

    @abc.abstractmethod
    def arm(self, name: str, idea: Any, grid: Any = None, metric_only: bool = False) -> Arm:
        """An arm with its checked grid. The one called "baseline" must be made first.

        With `metric_only`, nothing is measured of it but the deciding metric.
        """

    @abc.abstractmethod
    def prepare(self, arms: Sequence[Any], first: Sequence[Trial]) -> Extras:
        """Refuse now what would fail later, and get ready for the `first` trials."""

    @abc.abstractmethod
    def estimate(self, arms: Sequence[Any], trials: Sequence[Trial]) -> CostEstimate:
        """It trains nothing."""

    @abc.abstractmethod
    def validate(self, trials: Sequence[Trial]) -> list[Validation]: ...

    @abc.abstractmethod
    def test(self, trials: Sequence[Trial]) -> list[Scores]: ...

    def refresh(self, trials: Sequence[Trial]) -> bool:
        """Make again those of these tested runs that may be stale. True if there were any."""
        return False

    @abc.abstractmethod
    def shared_rows(self, metric: str, seeds: Sequence[int]) -> SharedRows | None:
        """How these seeds share test rows, if they are known to."""

    @abc.abstractmethod
    def measure(self, baseline: Tested, idea: Tested) -> Measured: ...

    @abc.abstractmethod
    def models(self, tested: Tested) -> Models: ...

    @abc.abstractmethod
    def environment(self) -> Environment: ...


class TrackBackend(Backend):
    """One whose training jbench can count and change."""

    @abc.abstractmethod
    def matched(self, arms: Sequence[Any], match: str) -> list[Arm]:
        """The arms with the same number of parameters, or with the same work."""

    @abc.abstractmethod
    def test_at_length(self, trials: Sequence[Trial], steps: int) -> np.ndarray:
        """The test scores of tested trials, when they are trained for this many steps."""

    @abc.abstractmethod
    def rivals(self, challenge: str, typical: Sequence[Trial], details: Sequence[Details]) -> Rivals:
        """A challenge's arms, from the baseline's and the idea's runs. It may raise `NotApplicable`."""

    @abc.abstractmethod
    def n_params(self, arm: Any) -> int:
        """At its first configuration."""

    @abc.abstractmethod
    def sweep(self, arm: Any, seeds: Sequence[int], keep: Collection[str] = ()) -> Swept:
        """Test all of an arm's configurations, and `keep` any of "curves", "params", "logs", "constant"."""

    @abc.abstractmethod
    def fingerprint(self, arms: Sequence[Any]) -> Fingerprint: ...

    @abc.abstractmethod
    def cache_keys(self, arm: Any) -> set[str]:
        """Those of the arm's runs so far, for a machine that has another cache."""


def of_track(backend: Backend, needed_by: str) -> TrackBackend:
    if not isinstance(backend, TrackBackend):
        raise InputError(f"{needed_by} needs a track: jbench cannot count or change what a Script trains.")
    return backend
