"""A campaign's folder. Every file is written atomically, so a crash leaves each one whole or absent."""

import contextlib
import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock

from jbench._campaign.jobs import Outcome
from jbench._report import read
from jbench._report.fields import items, number, table, text
from jbench._results.load import load
from jbench._results.result import Result
from jbench._runs.task import Task
from jbench._support.errors import InputError, failure
from jbench._support.files import TEMPORARY, PathLike, digest, write_text

FOLDER_VERSION = 1
SCREENING, CONFIRMATION, CHALLENGE, PROMOTION = "reports", "confirmations", "challenges", "promotions"
EARLIER = "earlier"  # the reports of an idea's earlier versions, each of which was a try
LEADERBOARDS = ("leaderboard.html", "leaderboard.csv", "leaderboard.md", "leaderboard.tex")


class Folder:
    """The layout is in docs/reference/campaigns.md."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser().absolute()

    @contextlib.contextmanager
    def claimed(self, ideas: Sequence[str], tracks: Sequence[str]) -> Iterator[Callable[[], None]]:
        """Hold the folder for one campaign, and give the function that marks it finished.

        A second campaign waits its turn. The lock ends with its process.
        """
        lock = filelock.FileLock(self.path / ".lock")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=0)
            except filelock.Timeout:
                print(
                    "jbench: another campaign is using this folder; waiting for it to end.", file=sys.stderr
                )
                lock.acquire()
        except OSError as error:
            raise self._unusable(error) from error
        try:
            index = self._prepare(ideas, tracks)
            yield lambda: self._write_index(index | {"finished": True})
        finally:
            lock.release()

    def require_usable(self) -> dict[str, Any]:
        """Its index so far. A damaged one is written anew, since every campaign lists its own ideas."""
        return self.index() if (self.path / "campaign.json").exists() and not self._is_damaged() else {}

    def index(self) -> dict[str, Any]:
        if self._is_damaged():
            raise InputError(
                f"{self.path / 'campaign.json'} is cut short or damaged. The reports are kept: run the "
                "campaign again to mend it."
            )
        index = self._json(self.path / "campaign.json")
        version = number(index.get("campaign_version"))
        if version is None:
            raise InputError(
                f"{self.path} has no campaign.json that jbench wrote. Name a campaign's folder, or a new one."
            )
        if version > FOLDER_VERSION:
            raise InputError(
                f"{self.path} is of a later version, {version:g}; this jbench reads {FOLDER_VERSION}. "
                "Upgrade jbench."
            )
        return index

    def cells(self) -> list[tuple[str, str]]:
        """The (idea, track) pairs of the latest campaign."""
        index = self.index()
        return [
            (text(idea), text(track))
            for idea in items(index.get("ideas"))
            for track in items(index.get("tracks"))
        ]

    def file(self, stage: str, idea: str, track: str, ending: str = ".json") -> Path:
        """Readable, safe on any file system, and distinct for distinct names."""
        mark = hashlib.sha256(json.dumps([idea, track]).encode()).hexdigest()[:8]
        stem = "--".join(
            re.sub(r"[^A-Za-z0-9_]+", "-", name)[:48].strip("-") or "x" for name in (idea, track)
        )
        return self.path / stage / f"{stem}--{mark}{ending}"

    def result(self, stage: str, idea: str, track: str) -> Result | None:
        """The saved report, or None if it is missing or damaged."""
        try:
            return load(self.file(stage, idea, track))
        except InputError:
            return None

    def built_in_task(self, track: str) -> Task | None:
        """The built-in track that this name meant when an idea was screened here, if it meant one."""
        stem = self.file(SCREENING, "", track).stem.split("--")[1]
        for file in self.path.glob(f"{SCREENING}/*--{stem}--*.json"):
            with contextlib.suppress(InputError):
                evidence = load(file)._evidence
                is_built_in = not evidence.provenance.environment.custom_track
                if is_built_in and file == self.file(SCREENING, evidence.idea.name, track):
                    return evidence.task
        return None

    def other_tries(self, cells: Sequence[tuple[str, str]]) -> int:
        """How many tries count in the second round's correction, besides these candidates.

        Earlier candidates stay in the family, or running fewer ideas again would promote the same data.
        On one finite data set the second round meets the same rows, so all that were screened there count.
        """
        screened = map(self._json, self._reports_besides(SCREENING, cells))
        return len(self._reports_besides(CONFIRMATION, cells)) + sum(map(read.has_shared_rows, screened))

    def setback(self, stage: str, idea: str, track: str) -> dict[str, Any] | None:
        """Why the latest attempt was skipped or failed, if it was."""
        if not (found := self._json(self._setback_file(stage, idea, track))):
            return None
        texts = {key: text(found.get(key)) for key in ("status", "reason", "details")}
        return texts | {"error": table(found.get("error")) or failure("unknown", texts["reason"])}

    def record(self, stage: str, idea: str, track: str, outcome: Outcome) -> None:
        """Save an outcome. A failure leaves an earlier report in place, and hides it from the leaderboard."""
        setback, page = self._setback_file(stage, idea, track), self.file(stage, idea, track, ".html")
        if outcome.status in ("skipped", "failed"):
            entry = {"idea": idea, "track": track, "status": outcome.status, "reason": outcome.reason}
            entry |= {"details": outcome.details}
            write_text(setback, json.dumps(entry | {"error": outcome.error}, indent=1))
            return
        if outcome.report is not None and stage == SCREENING:
            for later in (CONFIRMATION, CHALLENGE, PROMOTION):
                self._setback_file(later, idea, track).unlink(missing_ok=True)
        if outcome.report is not None:
            page.unlink(missing_ok=True)
            self._keep_earlier(stage, idea, track, read.stamp(outcome.report, "code"))
            Result(outcome.report).save(self.file(stage, idea, track))
        setback.unlink(missing_ok=True)
        if not page.exists() and (result := self.result(stage, idea, track)):
            write_text(page, result._page(("differences", "challenges")))

    def _reports_besides(self, stage: str, cells: Sequence[tuple[str, str]]) -> set[Path]:
        """Those of other cells, and of the earlier versions of any."""
        files = {*self.path.glob(f"{stage}/*.json"), *self.path.glob(f"{EARLIER}/*.{stage}.json")}
        return files - {self.file(stage, *cell) for cell in cells}

    def _keep_earlier(self, stage: str, idea: str, track: str, code: str | None) -> None:
        """Move aside a report that one of other code is about to replace. A version counts only once."""
        self.file(EARLIER, idea, track, f".{digest(code):.12}.{stage}.json").unlink(missing_ok=True)
        if (old := stamp(self.result(stage, idea, track), "code")) not in (None, code):
            self.file(stage, idea, track).replace(
                self.file(EARLIER, idea, track, f".{digest(old):.12}.{stage}.json")
            )

    def _prepare(self, ideas: Sequence[str], tracks: Sequence[str]) -> dict[str, Any]:
        index = self.require_usable()
        try:
            for name in (SCREENING, CONFIRMATION, CHALLENGE, EARLIER, "setbacks"):
                (self.path / name).mkdir(exist_ok=True)
            for stray in (*self.path.glob(TEMPORARY), *self.path.glob(f"*/{TEMPORARY}")):
                stray.unlink()
        except OSError as error:
            raise self._unusable(error) from error
        index |= {"campaign_version": FOLDER_VERSION, "ideas": list(ideas), "tracks": list(tracks)}
        self._write_index(index | {"finished": False})
        for name in LEADERBOARDS:
            with contextlib.suppress(OSError):
                (self.path / name).unlink()
        return index

    def _is_damaged(self) -> bool:
        index = self.path / "campaign.json"
        return index.is_file() and (self.path / SCREENING).is_dir() and not self._json(index)

    def _write_index(self, index: dict[str, Any]) -> None:
        write_text(self.path / "campaign.json", json.dumps(index, indent=1))

    def _setback_file(self, stage: str, idea: str, track: str) -> Path:
        return self.file("setbacks", idea, track, f".{stage}.json")

    def _json(self, path: Path) -> dict[str, Any]:
        try:
            return table(json.loads(path.read_bytes()))
        except (OSError, ValueError, RecursionError):
            return {}

    def _unusable(self, error: OSError) -> InputError:
        return InputError(
            f"Cannot use {self.path} as the campaign's folder: {error.strerror}. Choose another."
        )


def stamp(result: Result | None, name: str = "fingerprint") -> str | None:
    """A report's own fingerprint, its "code", or with "confirms" the fingerprint of its screening."""
    return read.stamp(result._report, name) if result else None
