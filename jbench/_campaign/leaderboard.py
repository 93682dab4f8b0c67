"""`Campaign`: what a campaign's folder holds, ranked."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from jbench._campaign import second_round
from jbench._campaign.folder import CHALLENGE, CONFIRMATION, PROMOTION, SCREENING, Folder, stamp
from jbench._campaign.promotions import EARNED, TOTAL, Attempt, Promotions
from jbench._evidence.challenges import sentence
from jbench._results.load import load
from jbench._results.result import Result
from jbench._stats.paired import BETTER, NO_WIN, WORSE
from jbench._support.errors import InputError, suggest
from jbench._support.files import PathLike, write_text
from jbench._views import board, markup, terminal

_ORDER = (
    *("confirmed win", "win, not confirmed", "win, untrusted", NO_WIN, "worse"),
    *("failed", "pending", "skipped"),
)
_EMPTY = dict.fromkeys(
    (
        *("verdict", "trusted", "mechanism_ok", "metric", "direction", "n_seeds", "p_value"),
        *("effect_pct", "ci_low_pct", "ci_high_pct", "confirmed", "confirmation_effect_pct"),
        *("confirmation_ci_low_pct", "confirmation_ci_high_pct", "confirmation_p", "holm_p"),
        *("warnings", "reason", "report", "confirmation_report"),
        *("robust", "challenge", "challenge_report", "error"),
        *("effect", "interval", "confirmation_effect", "confirmation_interval"),
    )
)
_ROUNDS = {
    CONFIRMATION: "In the second round: ",
    CHALLENGE: "In its challenge: ",
    PROMOTION: "In its promotion: ",
}


@dataclasses.dataclass(frozen=True)
class Setback:
    """A comparison that was skipped or failed. `details` is the traceback or the process's last output."""

    idea: str
    track: str
    reason: str
    details: str = dataclasses.field(repr=False)
    error: dict[str, Any] = dataclasses.field(repr=False, default_factory=dict, hash=False)


class Campaign:
    """The leaderboard of a campaign's folder. `jbench.campaign` returns one; `Campaign(folder)` opens one.

    Attributes:
        finished: False while the campaign runs or after it was cut off; rows may then be out of date.
        failures: The comparisons that failed, each with `idea`, `track`, `reason`, `details` and `error`.
        skipped: Likewise, those whose idea raised `NotApplicable`.

    Example:
        >>> board = jbench.Campaign("night")
        >>> [row["idea"] for row in board.to_records() if row["confirmed"]]
    """

    def __init__(self, folder: PathLike) -> None:
        self._folder = Folder(folder)
        self.finished = bool(self._folder.index().get("finished"))
        self.failures: list[Setback] = []
        self.skipped: list[Setback] = []
        self._rows = [self._row(idea, track) for idea, track in self._folder.cells()]
        candidates = [row for row in self._rows if row["status"] == "win, not confirmed"]
        wins = [self._add_confirmation(row) for row in candidates]
        others = self._folder.other_tries([(row["idea"], row["track"]) for row in candidates])
        outcomes = second_round.confirm([row["confirmation_p"] for row in candidates], wins, others)
        for row, (p, stands) in zip(candidates, outcomes, strict=True):
            row |= {"holm_p": p if row["confirmation_report"] else None, "confirmed": stands}
            row["status"] = "confirmed win" if stands else row["status"]
            if stands:
                self._add_challenge(row)
                self._setback(PROMOTION, row)

    @functools.cached_property
    def promotions(self) -> list[dict[str, Any]]:
        """Each idea that became a track's baseline here, in order, with its effect and the total effect.

        The total is that of the new baseline against the first, measured on seeds of its own.
        """

        def record(attempt: Attempt) -> dict[str, Any]:
            earned, total = map(attempt.result, (EARNED, TOTAL))
            found = {"track": attempt.track, "idea": attempt.idea, "p_value": earned and earned.p_value}
            found |= _effect(earned) | {f"total_{name}": value for name, value in _effect(total).items()}
            return found | {"folder": attempt.path.relative_to(self._folder.path).as_posix()}

        return list(map(record, Promotions(self._folder.path).made()))

    @functools.cached_property
    def results(self) -> list[Result]:
        """The finished comparisons of the screening round, in the order the ideas were given."""
        return [load(self._folder.path / row["report"]) for row in self._rows if row["report"]]

    def to_records(self) -> list[dict[str, Any]]:
        """One record for each idea and track, best first, for `pandas.DataFrame`."""

        def rank(row: dict[str, Any]) -> tuple[int, bool, float]:
            gain = board.gain(row)[0]
            return _ORDER.index(row["status"]), gain is None, -(gain or 0)

        return sorted(map(dict, self._rows), key=rank)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. Each `effect` has one interval, and each warning has its message."""

        def findings(report: str | None) -> dict[str, Any]:
            unfinished: dict[str, Any] = {"effect": None, "warnings": []}
            return load(self._folder.path / report)._findings() if report else unfinished

        def record(row: dict[str, Any]) -> dict[str, Any]:
            found = {key: value for key, value in row.items() if not key.endswith(("_pct", "interval"))}
            for prefix in ("", "confirmation_"):
                found |= {prefix + key: value for key, value in findings(row[f"{prefix}report"]).items()}
            return found

        promoted = [{"track": row["track"], "idea": row["idea"]} for row in self.promotions]
        comparisons = list(map(record, self.to_records()))
        return {"finished": self.finished, "comparisons": comparisons, "promotions": promoted}

    def save(self, path: PathLike) -> None:
        """Write the leaderboard as `.html`, `.md`, `.tex`, `.csv`, `.json` or `.txt`."""
        rows, title, home = self.to_records(), self._title(), Path(path).expanduser().absolute().parent
        views = {
            ".html": lambda: board.page(title, rows, self._folder.path, home),
            ".md": lambda: board.markdown(title, rows),
            ".tex": lambda: board.latex(title, rows),
            ".csv": lambda: markup.csv([{k: v for k, v in row.items() if k != "error"} for row in rows]),
            ".json": lambda: json.dumps(self.to_dict(), indent=1) + "\n",
            ".txt": lambda: board.text(title, rows, "utf-8") + "\n",
        }
        if (ending := Path(path).suffix.lower()) not in views:
            raise InputError(f"A leaderboard cannot be written as {ending!r}. {suggest(ending, views)}")
        write_text(path, views[ending]())

    def _row(self, idea: str, track: str) -> dict[str, Any]:
        row: dict[str, Any] = {
            "idea": idea,
            "track": track,
            "status": "pending",
            **_EMPTY,
            "confirmed": False,
        }
        if setback := self._setback(SCREENING, row):
            return row | {"status": setback}
        if not (result := self._folder.result(SCREENING, idea, track)):
            return row
        won = second_round.passes_screening(result)
        other = {BETTER: "win, untrusted", WORSE: "worse"}.get(result.verdict, NO_WIN)
        return row | {
            "status": "win, not confirmed" if won else other,
            "verdict": result.verdict,
            "trusted": result.trusted,
            "mechanism_ok": result.mechanism_ok,
            "metric": result._evidence.task.metric,
            "direction": result._evidence.task.direction,
            "n_seeds": result.comparison.n_pairs,
            "p_value": result.p_value,
            **_effect(result),
            "warnings": " ".join(dict.fromkeys(warning.code for warning in result.warnings)),
            "report": self._relative(SCREENING, row),
        }

    def _add_confirmation(self, row: dict[str, Any]) -> bool:
        """Add the second round's figures, if it was run on this very screening, and say whether it won."""
        if not (second := self._following(CONFIRMATION, row)):
            return False
        row |= {f"confirmation_{name}": value for name, value in _effect(second).items()}
        row |= {"confirmation_p": second.p_value, "confirmation_report": self._relative(CONFIRMATION, row)}
        return second_round.is_win(second.verdict, second.trusted)

    def _add_challenge(self, row: dict[str, Any]) -> None:
        if (found := self._following(CHALLENGE, row)) and found.challenges:
            row |= {"robust": found.robust, "challenge": sentence(found.challenges)}
            row["challenge_report"] = self._relative(CHALLENGE, row)

    def _following(self, stage: str, row: dict[str, Any]) -> Result | None:
        screened, later = (
            self._folder.result(kind, row["idea"], row["track"]) for kind in (SCREENING, stage)
        )
        return None if self._setback(stage, row) or stamp(later, "confirms") != stamp(screened) else later

    def _setback(self, stage: str, row: dict[str, Any]) -> str | None:
        if not (found := self._folder.setback(stage, row["idea"], row["track"])):
            return None
        status = "skipped" if found["status"] == "skipped" else "failed"
        row |= {"reason": _ROUNDS.get(stage, "") + found["reason"], "error": found["error"]}
        kept = self.skipped if status == "skipped" else self.failures
        kept.append(Setback(row["idea"], row["track"], row["reason"], found["details"], found["error"]))
        return status

    def _relative(self, stage: str, row: dict[str, Any]) -> str:
        return self._folder.file(stage, row["idea"], row["track"]).relative_to(self._folder.path).as_posix()

    def _title(self) -> str:
        return board.headline(self.to_records(), self.finished, self.promotions)

    def __str__(self) -> str:
        return board.text(self._title(), self.to_records())

    def __repr__(self) -> str:
        return terminal.plain(f"<Campaign: {self._title()}>")

    def _repr_html_(self) -> str:
        return board.card(self._title(), self.to_records(), self._folder.path, Path.cwd())


def _effect(result: Result | None) -> dict[str, Any]:
    """In percent of the baseline's mean, and as the text that a result shows."""
    low, high = (result and result.comparison.ci95_rel_pct) or (None, None)
    return {
        "effect_pct": result.comparison.delta_rel_pct if result else None,
        "ci_low_pct": low,
        "ci_high_pct": high,
        "effect": result._evidence.effect.size if result else "n/a",
        "interval": result._evidence.effect.interval if result else "n/a",
    }
