"""A plan on a backend: all of its stages in turn. Nothing is trained anywhere else."""

from jbench._backends.protocol import Arm, Backend, CostEstimate, Models, TrackBackend, of_track
from jbench._plan import tuned
from jbench._plan.challenges import challenges
from jbench._plan.comparison import Comparison
from jbench._plan.lengths import MOST_LENGTHS, other_lengths
from jbench._plan.plan import Plan
from jbench._runs.on_run import RunSender
from jbench._runs.table import Provenance, RunTable
from jbench._spec.grid import require_ranges
from jbench._spec.signature import Config
from jbench._stats.paired import BETTER


class Experiment:
    """Making one checks the whole plan, and trains nothing.

    Attributes:
        arms: The baseline's, and then each idea's.
    """

    def __init__(self, backend: Backend, plan: Plan) -> None:
        if plan.challenge:
            of_track(backend, "challenge")
        if plan.worth:
            of_track(backend, "worth")
        ideas = {"baseline": plan.baseline, **plan.ideas}
        arms = [backend.arm(name, idea, plan.grids.get(name)) for name, idea in ideas.items()]
        require_ranges([arm.space for arm in arms], backend.trials)
        if plan.tuned:
            arms = [arm.replace(space=tuned.as_given(backend, arm)) for arm in arms]
            if plan.max_runs is not None:  # their runs serve most guards, so the others get what is left
                left = max(0, plan.max_runs - len(arms) * len(plan.seeds.test))
                backend.guard_runs = min(backend.guard_runs, left)
        backend.counts_runs = plan.counts_runs
        self.arms = arms if plan.match is None else of_track(backend, "match").matched(arms, plan.match)
        self._backend, self._plan = backend, plan
        self._first = Comparison(backend, self.arms, plan)

    def estimate(self) -> CostEstimate:
        return self._backend.estimate(self.arms, self._first.expected_trials())

    def range_of_runs(self) -> tuple[int, int]:
        """The fewest and the most that `run` makes with an empty cache, challenges aside."""
        fewest, most = self._first.range_of_runs()
        if self._backend.task.budget.fresh_data and self._plan.measures_worth(BETTER):
            most += MOST_LENGTHS * len(self._plan.seeds.test)
        return fewest, most

    def run(self, sender: RunSender | None = None, group: str = "") -> dict[str, RunTable]:
        """Each idea's table of runs, by the name of its arm. The `sender` gets its runs, under `group`."""
        backend, plan, tables = self._backend, self._plan, {}
        for idea, runs in self._first.run().items():
            if sender:
                sender.send_pair(runs, group)
            tested = self._first.tested(self.arms[0]), self._first.tested(idea)
            lengths = None
            if isinstance(backend, TrackBackend) and plan.measures_worth(runs.test.verdict):
                lengths = other_lengths(backend, runs, tested[0])
            played = []
            if plan.challenge and runs.test.verdict == BETTER:
                played = challenges(
                    of_track(backend, "challenge"), plan, runs, [arm.typical for arm in tested]
                )
            provenance = Provenance(
                plan.how_to_run(idea.name, backend.named),
                plan.files(idea.name, backend.named),
                backend.environment(),
            )
            tables[idea.name] = RunTable(runs, provenance, lengths, played)
        return tables

    def models(self, name: str) -> dict[str, Models]:
        """After `run`, the trained models of the baseline and of one idea."""
        arms = {"baseline": self.arms[0], "idea": self._arm(name)}
        return {role: self._backend.models(self._first.tested(arm)) for role, arm in arms.items()}

    def config(self, name: str) -> Config:
        """After `run`, the hyperparameters that an arm chose."""
        return self._first.tested(self._arm(name)).typical.config

    def _arm(self, name: str) -> Arm:
        return next(arm for arm in self.arms if arm.name == name)
