"""`jbench.history`: every finished result is kept, in a folder apart from the cache.

Each has two files: its report, and a small entry that is all that a listing reads. Keeping one reads nothing
and needs no lock, so its cost does not grow with the history.
"""

import contextlib
import dataclasses
import datetime
import json
import os
import uuid
from pathlib import Path
from typing import Any, overload

from jbench._evidence.evidence import Evidence
from jbench._results.load import load
from jbench._results.result import Result
from jbench._results.study_results import Study
from jbench._support.errors import InputError, warn
from jbench._support.files import write_atomic
from jbench._support.processes import is_first_process
from jbench._views import terminal

_OFF = ("off", "0", "false", "no")
_ENTRY = ".entry"
_PRIVATE = 0o700
_TEXTS = ("idea", "track", "effect", "verdict")


@dataclasses.dataclass(frozen=True)
class Entry:
    """A past comparison or study.

    Attributes:
        id: What `history(id)` and `jbench history ID` take.
        date: When it finished, in local time.
        effect: As it was printed; empty for a study.
        trusted: False if a warning undermines the verdict.
        path: Its report, an ordinary one.
    """

    id: str
    date: datetime.datetime
    idea: str
    track: str
    effect: str
    verdict: str
    trusted: bool
    path: Path

    def open(self) -> Any:
        """Its `Result`, or its study."""
        return load(self.path)


class History(list[Entry]):
    """A list of entries, the newest first. It prints as a table."""

    def to_records(self) -> list[dict[str, Any]]:
        """One record for each entry, in JSON's types."""
        return [vars(entry) | {"date": entry.date.isoformat(), "path": str(entry.path)} for entry in self]

    def __repr__(self) -> str:
        if not self:
            return "No results yet." if _is_on() else "No results. JBENCH_HISTORY has turned the history off."
        rows = [
            [
                entry.id,
                f"{entry.date:%Y-%m-%d %H:%M}",
                entry.idea,
                entry.track,
                entry.effect,
                entry.verdict if entry.trusted else f"{entry.verdict}, NOT TRUSTED",
            ]
            for entry in self
        ]
        return terminal.columns([["id", "date", *_TEXTS], *rows], indent="")


@overload
def history() -> History: ...
@overload
def history(id: str) -> Any: ...
def history(id: str | None = None) -> Any:
    """The results of past calls, the newest first; or the one with this `id`, opened.

    `"last"` is the newest. They are kept in `~/.local/share/jbench/history`. Set `JBENCH_HISTORY` to another
    folder, or to `off` to keep no more.

    Example:
        >>> print(jbench.history())
        >>> jbench.history("last").plot("logs")
        >>> [entry.open() for entry in jbench.history() if entry.idea == "muon"]
    """
    entries = filter(None, map(_read, _folder().glob(f"*{_ENTRY}")))
    found = History(sorted(entries, key=lambda entry: entry.date, reverse=True))
    if id is None:
        return found
    for entry in found:
        if id in ("last", entry.id):
            return entry.open()
    raise InputError(
        f"The history in {_folder()} has no result {id!r}. List its results with jbench history."
    )


def keep(document: Result | Study) -> None:
    """A disk that fails does not cost the result."""
    if not (_is_on() and is_first_process()):
        return
    entry = {"date": datetime.datetime.now(datetime.UTC).isoformat(), **_described(document)}
    report = _folder() / f"{uuid.uuid4().hex[:10]}.json"
    try:
        report.parent.mkdir(_PRIVATE, parents=True, exist_ok=True)
        if report.parent == _usual_folder():  # an earlier release left it open to all
            with contextlib.suppress(OSError):
                report.parent.chmod(_PRIVATE)
        for path, content in ((report, document._report), (report.with_suffix(_ENTRY), entry)):
            write_atomic(
                path, json.dumps(content, separators=(",", ":")).encode(), durable=False, private=True
            )
    except OSError as error:
        warn(
            f"This result is not in the history, since {report.parent} cannot be written: {error.strerror}. "
            "Set JBENCH_HISTORY to another folder, or to off."
        )


def _described(document: Result | Study) -> dict[str, Any]:
    if isinstance(document, Result):
        rows, effect, verdict = [document._evidence], _effect(document._evidence), document.verdict
        if edit := document._evidence.provenance.environment.edit:
            effect, verdict = "failed" if edit.failure else effect, document._summary().verdict
    else:
        rows = [row.evidence for row in document._study.rows]
        effect, verdict = "", document._summary().verdict
    return {
        "idea": ", ".join(dict.fromkeys(map(_idea, rows))),
        "track": ", ".join(dict.fromkeys(row.task.label for row in rows)),
        "effect": effect,
        "verdict": verdict,
        "trusted": document.trusted,
    }


def _idea(evidence: Evidence) -> str:
    idea, baseline = evidence.idea.name, evidence.baseline.name
    return idea if baseline == "baseline" else f"{idea} against {baseline}"


def _effect(evidence: Evidence) -> str:
    if any(arm.diverged for arm in evidence.arms):
        return "diverged"
    return f"{evidence.task.metric} {evidence.effect.size}"


def _read(file: Path) -> Entry | None:
    """None if it is damaged, or if its report has been deleted."""
    report = file.with_suffix(".json")
    try:
        stored = json.loads(file.read_bytes())
        date = datetime.datetime.fromisoformat(stored["date"]).astimezone()
        texts = {name: str(stored[name]) for name in _TEXTS}
        entry = Entry(file.stem, date, **texts, trusted=bool(stored["trusted"]), path=report)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return entry if report.is_file() else None


def _is_on() -> bool:
    return os.environ.get("JBENCH_HISTORY", "").lower() not in _OFF


def _folder() -> Path:
    """With the history off it is the usual one, whose results can still be read."""
    if (chosen := os.environ.get("JBENCH_HISTORY")) and _is_on():
        return Path(os.path.expanduser(chosen))
    return _usual_folder()


def _usual_folder() -> Path:
    data_home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return Path(data_home, "jbench", "history")
