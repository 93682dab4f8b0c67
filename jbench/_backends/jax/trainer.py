"""From trials to the engine's tasks, and back to what each trial gave."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from jbench._backends.jax.engine.pipeline import Pipeline
from jbench._backends.jax.engine.program import SEEDS_PER_CALL
from jbench._backends.jax.engine.runner import Outputs, RunGroup, Runner
from jbench._backends.jax.engine.stages import Output, Run
from jbench._backends.protocol import Trial

Wanted = Callable[[Any, Pipeline], Mapping[str, Output | None]]  # the outputs to get, of an arm's pipeline


class Trainer:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._tested: dict[tuple[Any, int], Outputs] = {}

    def warm(self, outputs: Iterable[Output | None], trial: Trial, n: int) -> bool:
        """Start compiling, for `n` trials like this one, whatever the cache cannot answer. True if any."""
        return self._runner.warm(filter(None, outputs), Run(trial.seed, trial.config), n)

    def outputs(
        self, trials: Sequence[Trial], wanted: Wanted, variant: Callable[[Pipeline], Pipeline] | None = None
    ) -> list[Outputs]:
        """The wanted outputs of each trial, from its pipeline or a `variant` of that."""
        configs = {(trial.arm, id(trial.config)): trial.config for trial in trials}
        for arm in dict.fromkeys(trial.arm for trial in trials):
            of_arm = [config for (owner, _), config in configs.items() if owner is arm]
            arm.prepare(of_arm)
            arm.require_causal(of_arm)
        pipelines = {key: key[0].pipeline(config) for key, config in configs.items()}
        # A few seeds go through all their configurations while their data is still in memory.
        block = {seed: i // SEEDS_PER_CALL for i, seed in enumerate(dict.fromkeys(t.seed for t in trials))}
        groups: dict[tuple[Any, Pipeline], list[int]] = {}
        for i, trial in sorted(enumerate(trials), key=lambda item: block[item[1].seed]):
            groups.setdefault((trial.arm, pipelines[trial.arm, id(trial.config)]), []).append(i)
        tasks = []
        for (arm, pipeline), members in groups.items():
            pipeline = variant(pipeline) if variant else pipeline
            outputs = {name: output for name, output in wanted(arm, pipeline).items() if output is not None}
            runs = [Run(trials[i].seed, trials[i].config) for i in members]
            tasks.append(RunGroup(pipeline.training, runs, outputs))
            self._runner.warm(outputs.values(), runs[0], len(runs))
        found: dict[int, Outputs] = {}
        for members, results in zip(groups.values(), self._runner.run(tasks), strict=True):
            found.update(zip(members, results, strict=True))
        return [found[i] for i in range(len(trials))]

    def test(self, trials: Sequence[Trial], wanted: Wanted) -> list[Outputs]:
        """As `outputs`, which are then kept for `tested`."""
        found = self.outputs(trials, wanted)
        for trial, outputs in zip(trials, found, strict=True):
            self._tested[trial.arm, trial.seed] = outputs
        return found

    def tested(self, trials: Sequence[Trial]) -> list[Outputs]:
        """All the outputs of trials that were tested."""
        return [self._tested[trial.arm, trial.seed] for trial in trials]
