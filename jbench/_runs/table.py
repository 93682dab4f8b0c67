"""All the runs of one idea against one baseline. A plan makes them, and so does reading a report."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jbench._runs.details import CheckRuns, Controls, Details
from jbench._runs.task import Environment, Task
from jbench._runs.tuning import Tuning, lr_of
from jbench._stats import equivalent
from jbench._stats.equivalent import Equivalent
from jbench._stats.paired import BETTER, MIN_EFFECT, WORSE, PairedTest, judge, mean_and_std
from jbench._stats.power import MIN_SEEDS_OF_T_TEST
from jbench._stats.rows import SharedRows
from jbench._stats.unpaired import judge_unpaired
from jbench._support.encoding import encodable


@dataclasses.dataclass(frozen=True)
class ResultWarning:
    """A warning on a result.

    Attributes:
        code: What kind it is; docs/warnings.md lists them.
        message: What was seen, and what to do about it.
        breaks_trust: Whether it makes `Result.trusted` false.
    """

    code: str
    message: str
    breaks_trust: bool = False

    def __str__(self) -> str:
        return encodable(f"{self.code}: {self.message}")


@dataclasses.dataclass(frozen=True, eq=False)
class ArmRuns:
    """One arm.

    Attributes:
        role: "baseline" or "idea".
        scores: On the test set, by seed; NaN where it diverged.
    """

    role: str
    name: str
    scores: np.ndarray
    tuning: Tuning = dataclasses.field(default_factory=Tuning)
    details: Details = dataclasses.field(default_factory=Details)

    @functools.cached_property
    def mean(self) -> float | None:
        return mean_and_std(self.scores)[0]

    @functools.cached_property
    def std(self) -> float | None:
        return mean_and_std(self.scores)[1]

    @property
    def diverged(self) -> int:
        return int((~np.isfinite(self.scores)).sum())

    @property
    def seed_lrs(self) -> list[float | None]:
        return list(map(lr_of, self.tuning.configs)) or [self.tuning.lr] * len(self.scores)


class MetricRuns(NamedTuple):
    """The baseline's and the idea's scores on another metric, or the reason that there are none."""

    name: str
    direction: str
    scores: Sequence[np.ndarray] = ()
    shared_rows: SharedRows | None = None
    unavailable: str = ""


class Protocol(NamedTuple):
    """How the runs were chosen.

    Attributes:
        tuning_seeds: The pilots.
        looks: The numbers of seeds at which a sequential test may stop.
        baseline_seeds: If they are not the idea's.
        match: "params" or "work", if the arms were given as much of it.
        by_halves: Whether up to half of each setting's runs made the choice, and only the others were tested.
        rounds: How many batches of runs the tuning made, one after another.
    """

    seeds: Sequence[int] = ()
    tuning_seeds: Sequence[int] | None = None
    looks: Sequence[int] = ()
    by_validation: bool = False
    baseline_seeds: Sequence[int] = ()
    match: str | None = None
    by_halves: bool = False
    rounds: int | None = None


class TableRead(NamedTuple):
    """For runs that were made elsewhere: each column's role, and what became of each row, counted from 1."""

    columns: Mapping[str, str]
    used: Sequence[int] = ()
    not_chosen: Sequence[int] = ()
    unfinished: Sequence[int] = ()
    failed: Sequence[int] = ()


class Rule(NamedTuple):
    """How the scores are tested. `alpha_share` is that of the look at which the runs stopped."""

    margin: float | None = None
    min_effect: float = MIN_EFFECT
    alpha_share: float = 1.0
    is_paired: bool = True
    min_seeds: int = MIN_SEEDS_OF_T_TEST

    def judge(self, scores: Sequence[np.ndarray], direction: str, shared: SharedRows | None) -> PairedTest:
        """`scores` are the baseline's and the idea's."""
        baseline, idea = scores
        if not self.is_paired:
            return judge_unpaired(baseline, idea, direction, self.margin)
        return judge(
            baseline, idea, direction, self.margin, self.min_effect, self.alpha_share, shared, self.min_seeds
        )


@dataclasses.dataclass(frozen=True, eq=False)
class PairedRuns:
    """Two arms, tuned and tested.

    Attributes:
        shared_rows: How the seeds share test rows, if they are known to.
        noticed: The warnings that only the source of the runs could give.
    """

    task: Task
    baseline: ArmRuns
    idea: ArmRuns
    protocol: Protocol = dataclasses.field(default_factory=Protocol)
    rule: Rule = dataclasses.field(default_factory=Rule)
    shared_rows: SharedRows | None = None
    secondary: Sequence[MetricRuns] = ()
    checks: Sequence[CheckRuns] = ()
    controls: Controls = dataclasses.field(default_factory=Controls)
    noticed: Sequence[ResultWarning] = ()
    table: TableRead | None = None

    @functools.cached_property
    def test(self) -> PairedTest:
        """The test of the deciding metric."""
        return self.rule.judge([arm.scores for arm in self.arms], self.task.direction, self.shared_rows)

    @property
    def arms(self) -> tuple[ArmRuns, ArmRuns]:
        return self.baseline, self.idea

    @property
    def n(self) -> int:
        return len(self.idea.scores)

    @property
    def winner(self) -> ArmRuns | None:
        return {BETTER: self.idea, WORSE: self.baseline}.get(self.test.verdict)

    @property
    def loser(self) -> ArmRuns | None:
        return {BETTER: self.baseline, WORSE: self.idea}.get(self.test.verdict)

    @property
    def steps_differ(self) -> bool:
        return len({arm.details.work.n_steps for arm in self.arms if arm.details.work}) > 1

    @property
    def has_equal_work(self) -> bool:
        """Whether `match="work"` changed a length. Besides that, only an arm's own batch size does."""
        batch_sizes = {arm.details.training.batch_size for arm in self.arms if arm.details.training}
        return self.steps_differ and (self.protocol.match == "work" or len(batch_sizes) < 2)


class OtherLengths(NamedTuple):
    """The baseline's test scores, lengths × seeds, from whole runs of these rising numbers of steps."""

    steps: Sequence[int]
    per_seed: Sequence[Sequence[float]]

    def equivalent_to(self, runs: PairedRuns) -> Equivalent | None:
        """How long the baseline has to train to match the idea. None if these are not its runs."""
        steps, sign = runs.task.budget.steps, runs.task.sign
        if not (steps and runs.test.ci95) or steps not in self.steps or min(self.steps) < 1:
            return None
        if [len(row) for row in self.per_seed] != [runs.n] * len(self.steps):
            return None
        errors = sign * np.array(self.per_seed), sign * runs.idea.scores
        return equivalent.training(np.array(self.steps) / steps, *errors, runs.test.alpha_share)


class Neighbour(NamedTuple):
    """The baseline's test scores on a rung's task, with the model and the length of the rung beside it."""

    flop: float
    scores: np.ndarray


class ChallengeRuns(NamedTuple):
    """A comparison on fresh seeds that tests one explanation of a win.

    Attributes:
        detail: What was changed, or why there are no `runs`.
        applies: False if the explanation cannot hold for this idea.
        is_partial: Whether the baseline could not be given all that the idea has.
    """

    name: str
    detail: str
    runs: PairedRuns | None = None
    applies: bool = True
    is_partial: bool = False


class Provenance(NamedTuple):
    """Where a result came from: the call that makes it again, and the user's files behind it."""

    how_to_run: str = ""
    files: Sequence[str] = ()
    environment: Environment = Environment()


class RunTable(NamedTuple):
    """What each stage of a plan gave."""

    main: PairedRuns
    provenance: Provenance = Provenance()
    other_lengths: OtherLengths | None = None
    challenges: Sequence[ChallengeRuns] = ()
