"""Tuning after the fact: which of a method's runs count. Validation scores choose, wherever there are any."""

import collections
import statistics
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jbench._runs.imported import tuning_gaps
from jbench._runs.imported.rows import ImportedRun
from jbench._runs.imported.trackers import FINISHED, PRUNED, UNFINISHED
from jbench._runs.tuning import ConfigScores, Effort, Tuning
from jbench._spec.signature import identity_of
from jbench._support.errors import InputError
from jbench._support.seeding import permutation

_FEWEST_FOR_CLEAR_BEST = 4  # two equal settings with as many runs fall wholly apart one time in 35
_FEWEST_RERUNS = 3  # fewer seeds with one setting are more likely a search that was cut short


class Choice(NamedTuple):
    """The runs of one method on one task.

    Attributes:
        samples: The chosen runs, by their seed or repeat. Those of one repeat are averaged.
        lost: Runs that would have been samples, had they finished with a score.
        passed_over: Runs that did better in tuning than the chosen ones, which could not be used.
        n_tried: The settings that a choice was made among.
        is_by_seed: Whether each seed chose among its own runs.
        n_choosing: The most runs of a setting that made the choice and so were not tested.
        rerun_rows: Those of the seeds that ran one setting, and so made no choice.
        tuning_keys: The seeds that only searched for the setting which the others ran.
    """

    runs: Sequence[ImportedRun]
    samples: dict[int, list[ImportedRun]]
    lost: Sequence[ImportedRun]
    passed_over: Sequence[ImportedRun]
    n_tried: int
    is_by_seed: bool
    n_choosing: int = 0
    rerun_rows: frozenset[int] = frozenset()
    tuning_keys: frozenset[int] = frozenset()

    def scores(self, keys: Iterable[int]) -> np.ndarray:
        return np.array([statistics.fmean(run.test or 0 for run in self.samples[key]) for key in keys])

    def tuning(self, keys: Iterable[int], sign: int) -> Tuning:
        tested = [self.samples[key][0] for key in keys]
        configs = [run.config for run in tested]
        by_setting = _by_setting(run for run in self.runs if run.state != UNFINISHED).values()
        sweep = [_validation_scores(runs) for runs in by_setting if any(run.state != PRUNED for run in runs)]
        return Tuning(
            config=max(_by_setting(tested).values(), key=len)[0].config,
            configs=configs,
            sweep=sweep if any(run.val is not None for run in self.runs) else [],
            tried=[runs[0].config for runs in by_setting],
            effort=Effort(self.n_tried, self.n_tried, True),
            possible_gain=tuning_gaps.of(self.runs, configs, sign, self.is_by_seed),
        )


def _validation_scores(of_one_setting: Sequence[ImportedRun]) -> ConfigScores:
    """The setting counts as diverged only if no run of it has a score."""
    scores = [run.val for run in of_one_setting if run.val is not None]
    return ConfigScores.of(of_one_setting[0].config, np.array(scores or [np.nan]))


def key_of(run: ImportedRun) -> int | None:
    """What pairs it with another method's run."""
    return run.seed if run.repeat is None else run.repeat


def choose_alike(methods: Mapping[str, Sequence[ImportedRun]], sign: int) -> dict[str, Choice]:
    """No method makes its choice with more runs than another. `sign` is 1 if lower is better, else -1."""
    choices = {name: _choose(runs, sign, len(runs)) for name, runs in methods.items()}
    if fewest := min((choice.n_choosing for choice in choices.values() if choice.n_choosing), default=0):
        choices = {name: _choose(runs, sign, fewest) for name, runs in methods.items()}
    return choices


def _choose(runs: Sequence[ImportedRun], sign: int, most_choosing: int) -> Choice:
    by_seed = collections.defaultdict(list)
    for run in runs:
        if key_of(run) is not None:
            by_seed[run.repeat, run.seed].append(run)
    for of_seed in by_seed.values():
        _require_distinct(of_seed)
    alone = [
        of_seed[0]
        for of_seed in by_seed.values()
        if len(_by_setting(of_seed)) == 1 and of_seed[0].state == FINISHED
    ]
    if not by_seed or len(_by_setting(alone)) > 1:
        return _over_settings(runs, sign, most_choosing)
    return _within_seeds(runs, list(by_seed.values()), sign)


def _within_seeds(runs: Sequence[ImportedRun], by_seed: Sequence[Sequence[ImportedRun]], sign: int) -> Choice:
    """For settings that were run on the same seeds: each seed's best run is its sample.

    Often a few seeds search, and others rerun the best setting. A seed that searched without a separate test
    score then gives no sample.
    """
    reruns = [run for of_seed in by_seed if len(_by_setting(of_seed)) == 1 for run in of_seed]
    finished_reruns = [run for run in reruns if run.state == FINISHED]
    samples, lost, passed_over, tuning_only = collections.defaultdict(list), [], [], []
    for of_seed in by_seed:
        ranked = sorted((run for run in of_seed if run.state == FINISHED), key=lambda run: _rank([run], sign))
        best = next((run for run in ranked if run.test is not None), None)
        if len(finished_reruns) >= _FEWEST_RERUNS and _searched_with_one_score(of_seed):
            tuning_only.append(ranked)
        elif best is None:
            lost.append(of_seed[0])
        else:
            samples[key_of(best) or 0].append(best)
            if _rank(ranked[:1], sign) < _rank([best], sign):
                passed_over.append(ranked[0])
    if tuning_only:
        passed_over += _better_than_rerun(tuning_only, finished_reruns[0], sign)
    n_tried = max(len(_by_setting(run for run in of_seed if run.state != UNFINISHED)) for of_seed in by_seed)
    return Choice(
        runs,
        dict(sorted(samples.items())),
        lost,
        passed_over,
        n_tried,
        is_by_seed=True,
        rerun_rows=frozenset(run.row for run in reruns),
        tuning_keys=frozenset(key_of(ranked[0]) or 0 for ranked in tuning_only),
    )


def _searched_with_one_score(of_seed: Sequence[ImportedRun]) -> bool:
    """Whether the seed tried several settings, and has no test score apart from the score that ranks them."""
    finished = [run for run in of_seed if run.state == FINISHED]
    has_one_score = all(len({run.val, run.test} - {None}) == 1 for run in finished)
    return bool(finished) and has_one_score and len(_by_setting(of_seed)) > 1


def _better_than_rerun(
    searches: Sequence[Sequence[ImportedRun]], rerun: ImportedRun, sign: int
) -> list[ImportedRun]:
    """Each search's first run, unless the setting that was rerun is the best of one, or of all together."""
    firsts = [ranked[0] for ranked in searches]
    settings = _by_setting(run for ranked in searches for run in ranked).values()
    best_on_average = min(settings, key=lambda setting: _rank(setting, sign))[0]
    return [] if identity_of(rerun.config) in _by_setting([*firsts, best_on_average]) else firsts


def _over_settings(runs: Sequence[ImportedRun], sign: int, most_choosing: int) -> Choice:
    """For runs that share no seed: the best setting, whose runs are then the samples.

    A setting that wins by the luck of its runs would bring that luck to the test. So up to half of each
    setting's runs choose, and the others are tested, unless one setting is clearly best. The two parts must
    not also swap places, since their samples would then be correlated.
    """
    settings = list(_by_setting(run for run in runs if run.state != UNFINISHED).values())
    tested = [setting for setting in settings if any(run.test is not None for run in setting)]
    repeated = [setting for setting in tested if len(setting) > 1]
    chosen = min(repeated or tested, key=lambda setting: _rank(setting, sign), default=[])
    n_choosing = 0
    if len(repeated) > 1 and not _is_clearly_best(chosen, repeated, sign):
        splits = [_split(setting, min(len(setting) // 2, most_choosing)) for setting in repeated]
        _, chosen = min(splits, key=lambda split: _rank(split[0], sign))
        n_choosing = max(len(choosing) for choosing, _ in splits)
    samples = collections.defaultdict(list)
    for number, run in enumerate(run for run in chosen if run.test is not None):
        key = key_of(run)
        samples[number if key is None else key].append(run)
    best_val = min((sign * run.val for run in chosen if run.val is not None), default=-np.inf)
    candidate_rows = {run.row for setting in repeated or tested for run in setting}
    left_out = [run for setting in settings for run in setting if run.row not in candidate_rows]
    passed_over = [run for run in left_out if run.val is not None and sign * run.val < best_val]
    unfinished = _by_setting(run for run in runs if run.state == UNFINISHED)
    lost = [run for run in chosen if run.test is None]
    if chosen:  # a run that looks bad is often killed
        lost += unfinished.get(identity_of(chosen[0].config), [])
    return Choice(runs, dict(sorted(samples.items())), lost, passed_over, len(settings), False, n_choosing)


def _is_clearly_best(
    best: Sequence[ImportedRun], settings: Sequence[Sequence[ImportedRun]], sign: int
) -> bool:
    """Whether each of its runs beats every run of the other settings, which luck seldom does."""
    worst = max(_rank([run], sign) for run in best)
    others = (run for setting in settings if setting is not best for run in setting)
    return len(best) >= _FEWEST_FOR_CLEAR_BEST and all(worst < _rank([run], sign) for run in others)


def _split(runs: Sequence[ImportedRun], n_first: int) -> tuple[list[ImportedRun], list[ImportedRun]]:
    """At random, since a table may be sorted by score. The same runs in any order give the same parts."""
    ordered = sorted(runs, key=lambda run: (run.val or 0, run.test or 0))
    scores = " ".join(f"{run.val or 0:.4g} {run.test or 0:.4g}" for run in ordered)
    shuffled = [ordered[index] for index in permutation(0, scores, len(runs))]
    return shuffled[:n_first], shuffled[n_first:]


def _rank(runs: Sequence[ImportedRun], sign: int) -> tuple[float, bool, float]:
    """Fewest failures first, and then the best mean. Test scores count only if there are no others."""
    finished = [run for run in runs if run.state == FINISHED]
    validation = [run.val for run in finished if run.val is not None]
    scores = validation or [run.test for run in finished if run.test is not None]
    return 1 - len(finished) / len(runs), not validation, sign * statistics.fmean(scores or [0])


def _by_setting(runs: Iterable[ImportedRun]) -> dict[Hashable, list[ImportedRun]]:
    found = collections.defaultdict(list)
    for run in runs:
        found[identity_of(run.config)].append(run)
    return found


def _require_distinct(of_one_seed: Sequence[ImportedRun]) -> None:
    """Choosing between two such runs could be choosing the easier of two tasks."""
    for first, *others in _by_setting(run for run in of_one_seed if run.state == FINISHED).values():
        for other in others:
            if (other.val, other.test) != (first.val, first.test):
                raise InputError(
                    f"Rows {first.row} and {other.row} have the same method, seed and hyperparameters, but "
                    "other scores. Name the column that tells them apart with hyperparameters=, task= or "
                    "repeat=. If one only repeats the other, remove it."
                )
