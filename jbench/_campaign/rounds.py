"""The course of a campaign: screening, the second round, challenges, and promotion."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from jbench._campaign import promotions, second_round
from jbench._campaign.cluster import Cluster
from jbench._campaign.folder import CHALLENGE, CONFIRMATION, PROMOTION, SCREENING, Folder, stamp
from jbench._campaign.jobs import Job, Outcome
from jbench._campaign.leaderboard import Campaign
from jbench._campaign.portable import Portable
from jbench._campaign.promotions import Attempt, Promotions
from jbench._campaign.workers import Workers
from jbench._plan.seeds import Seeds
from jbench._report import read
from jbench._runs.on_run import RunSender
from jbench._spec.registry import get_track
from jbench._support.errors import InputError
from jbench._support.progress import Progress

_STAGES = {SCREENING: "screening", CONFIRMATION: "confirming", CHALLENGE: "challenging"}
_SCREENINGS = 3  # of an idea that keeps changing
_SCREENED_WINS = ("win, not confirmed", "confirmed win")
_MORE_WORK = 1.25  # times the baseline's: past this, a promotion is earned at equal work
_LOST = ("crashed", "memory", "timeout", "cluster")
_CHALLENGE_COST = 20  # comparisons
_UNSTEADY = (
    f"It was other code in each of {_SCREENINGS} screenings and the rounds after them. Stop editing it, "
    "and give any random numbers that it draws outside JAX a fixed seed."
)

Pool = Workers | Cluster


def require_inputs(pool: Pool, jobs: Sequence[Job]) -> None:
    """Refuse a misspelt track, metric or baseline before any idea is charged with it."""
    lookups = {job.track.label: dataclasses.replace(job, idea=None, timeout=600) for job in jobs}
    outcomes = [outcome for _, outcome in pool.map(lookups.values())]
    none_has_metric = all(outcome.status == "skipped" for outcome in outcomes)
    for outcome in outcomes:
        if outcome.error.get("kind") == "input" and (outcome.status == "failed" or none_has_metric):
            raise InputError(outcome.error["message"])


def require_resumable(folder: Folder, tracks: Sequence[Portable]) -> None:
    """Refuse, before the folder is touched, what cannot go on from its results and promotions."""
    for track in tracks:
        for attempt in Promotions(folder.path).made(track.label):
            attempt.step()
        if not (task := folder.built_in_task(track.label)):
            continue
        try:
            get_track(f"{task.name}@{task.version or 1}")  # the first release's reports have no version
        except InputError as error:
            raise InputError(
                f"The campaign in {folder.path} cannot go on, since its results are of another version of "
                f"{track.label}. {error} A campaign on the new version needs a new folder."
            ) from None


class Rounds:
    """Plays the screening `jobs`, and the rounds that follow from them, into a folder."""

    def __init__(
        self, folder: Folder, pool: Pool, progress: Progress, sender: RunSender, jobs: Sequence[Job]
    ) -> None:
        self._folder, self._pool, self._progress, self._sender = folder, pool, progress, sender
        self._promotions = Promotions(folder.path)
        steps = {track: self._steps(track) for track in dict.fromkeys(job.track.label for job in jobs)}
        self._jobs = {job.cell: dataclasses.replace(job, promoted=steps[job.track.label]) for job in jobs}
        self._screening = jobs[0].seeds

    def play(self, challenge: bool) -> None:
        """An idea that is edited along the way is screened again."""
        cells = list(self._jobs)
        for _ in range(_SCREENINGS):
            self._round(SCREENING, cells)
            won = [cell for cell, row in self._rows().items() if row["status"] in _SCREENED_WINS]
            edited = self._round(CONFIRMATION, [cell for cell in won if cell in cells])
            confirmed = [cell for cell, row in self._rows().items() if row["confirmed"] and challenge]
            cells = edited + self._round(CHALLENGE, [cell for cell in confirmed if cell not in edited])
            if not cells:
                return
        for cell in cells:
            self._folder.record(CONFIRMATION, *cell, Outcome.failed("input", _UNSTEADY))

    def promote(self, any_work: bool) -> None:
        """On each track, the best confirmed win that earns it becomes the baseline."""
        rows = [row for row in self._rows().values() if row["confirmed"] and row["robust"] is not False]
        rows.sort(key=lambda row: -abs(row["confirmation_effect_pct"] or 0))
        done: set[str] = set()
        for row in rows:
            job = self._jobs[row["idea"], row["track"]]
            if not any_work and self._does_more_work(job):
                job = dataclasses.replace(job, match="work", timeout=4 * job.timeout)
            if job.idea and row["track"] not in done:
                attempt = self._promotions.begin(job.idea, row["track"], self._screened(job.cell, "code"))
                if attempt and self._is_earned(job, attempt):
                    done.add(row["track"])

    def measure_totals(self) -> None:
        """The newest baseline against the first, on seeds of their own: gains are never summed."""
        for job in {job.track.label: job for job in self._jobs.values()}.values():
            made = self._promotions.made(job.track.label)
            if made and not made[-1].result(promotions.TOTAL):
                name = dataclasses.replace(
                    made[-1].kept(), label=" + ".join(attempt.idea for attempt in made)
                )
                total = dataclasses.replace(
                    job, idea=name, promoted=self._steps(job.track.label), is_total=True
                )
                if report := self._alone(total, made[-1], promotions.TOTAL).report:
                    made[-1].keep(promotions.TOTAL, report)

    def _does_more_work(self, job: Job) -> bool:
        screened = self._folder.result(SCREENING, *job.cell)
        works = [arm.details.whole_work for arm in screened._evidence.arms] if screened else [0.0, 0.0]
        return works[1] > _MORE_WORK * works[0]

    def _is_earned(self, job: Job, attempt: Attempt) -> bool:
        kept = dataclasses.replace(job, idea=attempt.kept(), code=attempt.code)
        outcome = self._alone(kept, attempt, promotions.EARNED)
        if outcome.status == "edited":
            outcome = Outcome.failed(
                "input", "Its copy in the campaign's folder is other code than was screened."
            )
        self._folder.record(PROMOTION, *job.cell, dataclasses.replace(outcome, report=None))
        if outcome.error.get("kind") in _LOST:  # it stays undecided, so that the next campaign does it again
            return False
        return bool(attempt.decided(outcome.report, outcome.setting).promoted)

    def _alone(self, job: Job, attempt: Attempt, kind: str) -> Outcome:
        [(_, outcome)] = self._outcomes("promoting", [self._on(job, attempt.seeds(self._screening, kind))])
        return outcome

    def _round(self, stage: str, cells: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        """Play and save a stage, and give the cells whose code is no longer what was screened."""
        edited = []
        for job, outcome in self._outcomes(_STAGES[stage], [self._job(stage, cell) for cell in cells]):
            if outcome.status == "edited":
                edited.append(job.cell)
            else:
                self._folder.record(stage, *job.cell, outcome)
        return edited

    def _outcomes(self, activity: str, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Each is counted, and its runs go to `on_run`, once the caller has taken it."""
        self._progress.stage(activity, len(jobs))
        for job, outcome in self._pool.map(jobs):
            yield job, outcome
            self._progress.advance(1)
            if outcome.report and self._sender:
                self._sender.send_pair(read.evidence(outcome.report).runs, group=job.cell[0])

    def _job(self, stage: str, cell: tuple[str, str]) -> Job:
        job, saved = self._jobs[cell], self._folder.result(stage, *cell)
        if stage == SCREENING:
            return dataclasses.replace(job, known=stamp(saved))
        known = stamp(saved) if stamp(saved, "confirms") == self._screened(cell) else None
        job = dataclasses.replace(
            job, known=known, code=self._screened(cell, "code"), confirms=self._screened(cell)
        )
        if stage == CONFIRMATION:
            return self._on(job, second_round.fresh_seeds(job.seeds))
        return dataclasses.replace(job, challenge=True, timeout=_CHALLENGE_COST * job.timeout)

    def _on(self, job: Job, seeds: Seeds) -> Job:
        allowed = job.timeout * len(seeds.test + seeds.tuning) / len(job.seeds.test + job.seeds.tuning)
        return dataclasses.replace(job, seeds=seeds, timeout=allowed)

    def _screened(self, cell: tuple[str, str], mark: str = "fingerprint") -> str | None:
        return stamp(self._folder.result(SCREENING, *cell), mark)

    def _steps(self, track: str) -> list[Any]:
        return [attempt.step() for attempt in self._promotions.made(track)]

    def _rows(self) -> dict[tuple[str, str], dict[str, Any]]:
        return {(row["idea"], row["track"]): row for row in Campaign(self._folder.path).to_records()}
