"""Building on wins: the record of each attempt to make an idea the baseline, in a campaign's folder.

Keeping whatever scores better keeps noise. So an attempt has seeds that nothing has used, and each failed
one raises the bar for the next. The one-sided levels 5% / (1·2), 5% / (2·3), ... sum to 5%, which bounds
the chance that the next promotion is a false one, however many ideas are tried.
"""

import dataclasses
import json
import pickle
import sys
from pathlib import Path
from typing import Any

from jbench._campaign import second_round
from jbench._campaign.jobs import Promoted
from jbench._campaign.portable import Portable
from jbench._plan import seeds
from jbench._plan.seeds import MAX_TUNING, Seeds
from jbench._results.load import load
from jbench._results.result import Result
from jbench._stats.paired import ALPHA
from jbench._support.errors import InputError
from jbench._support.files import write_bytes, write_text
from jbench._support.pickling import holds_bytecode

EARNED, TOTAL = "earned", "total"
_FIRST_ROUND = 10  # of seeds
_PYTHON = "{}.{}".format(*sys.version_info)
_DEFINITION = "promoted_idea.py"


def level(failures: int) -> float:
    """The two-sided p-value to beat, after this many failed attempts on the same baseline."""
    return 2 * ALPHA / ((failures + 1) * (failures + 2))


@dataclasses.dataclass(frozen=True)
class Attempt:
    """One numbered folder. It is written before any training, so its seeds are spent even by a crash.

    Attributes:
        code: What the arms computed when the idea was screened.
        name, file: How to find the idea among the sources that are kept, if any are.
        promoted: None until it is decided.
        python: The version that made its pickles, such as "3.13". If it is None, its report has that.
    """

    path: Path
    idea: str
    track: str
    code: str | None
    level: float
    name: str
    file: str | None
    promoted: bool | None = None
    python: str | None = None

    def seeds(self, screening: Seeds, kind: str) -> Seeds:
        n = len(second_round.fresh_seeds(screening).test)
        round_ = _FIRST_ROUND + 2 * int(self.path.name) + (kind == TOTAL)
        return seeds.fresh_seeds(screening, round_, n, MAX_TUNING)

    def kept(self) -> Portable:
        """The idea as it was then, whatever has become of its file. Another Python takes its source."""
        is_pickled = (self.path / "idea.pickle").exists() or not self.name
        if is_pickled and (not self.file or self._is_runnable(self._read("idea.pickle"))):
            return Portable(self.idea, pickled=self._pickle("idea.pickle"), is_before_0_4=self.python is None)
        folder = self.path / "source"
        sources = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*.py")}
        return Portable(self.idea, self.name, self.file, sources)

    def step(self) -> Promoted:
        return Promoted(self.kept(), self._pickle("setting.pickle"))

    def result(self, kind: str) -> Result | None:
        return load(file) if (file := self.path / f"{kind}.json").exists() else None

    def keep(self, kind: str, report: dict[str, Any]) -> Result:
        result = Result(report)
        for ending in ("html", "json"):
            result.save(self.path / f"{kind}.{ending}")
        return result

    def decided(self, report: dict[str, Any] | None, setting: bytes | None) -> "Attempt":
        result = report and self.keep(EARNED, report)
        won = result and second_round.is_win(result.verdict, result.trusted) and result.p_value < self.level
        write_bytes(self.path / "setting.pickle", setting or pickle.dumps({}))
        return dataclasses.replace(self, promoted=bool(won)).saved()

    def saved(self) -> "Attempt":
        fields = {name: value for name, value in vars(self).items() if name != "path"}
        write_text(self.path / "attempt.json", json.dumps(fields, indent=1))
        return self

    def _is_runnable(self, blob: bytes) -> bool:
        return not holds_bytecode(blob) or self._made_under() in (_PYTHON, None)

    def _made_under(self) -> str | None:
        if self.python or not (earned := self.result(EARNED)):
            return self.python
        version = earned._evidence.provenance.environment.versions.get("python")
        return version and str(version).rpartition(".")[0]

    def _pickle(self, name: str) -> bytes:
        if not self._is_runnable(blob := self._read(name)):
            raise InputError(
                f"The promoted idea {self.idea!r} holds code that only Python {self._made_under()} can run, "
                f"and {self.path} has no source for it. Go on under that Python, or start a new folder."
            )
        return blob

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise _damaged(self.path / name, error.strerror) from error


class Promotions:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "promotions"

    def attempts(self, track: str | None = None) -> list[Attempt]:
        found = []
        for file in sorted(self._folder.glob("[0-9]*/attempt.json")):
            try:
                found.append(Attempt(file.parent, **json.loads(file.read_bytes())))
            except (OSError, ValueError, TypeError) as error:
                raise _damaged(file, str(error)) from error
        return [attempt for attempt in found if track in (None, attempt.track)]

    def made(self, track: str | None = None) -> list[Attempt]:
        return [attempt for attempt in self.attempts(track) if attempt.promoted]

    def begin(self, idea: Portable, track: str, code: str | None) -> Attempt | None:
        """A new attempt, or one that was cut off. None if this code has had its attempt."""
        attempts = self.attempts(track)
        since = attempts[max((i + 1 for i, attempt in enumerate(attempts) if attempt.promoted), default=0) :]
        for attempt in since:
            if attempt.code == code:
                return attempt if attempt.promoted is None else None
        last = max((int(f.name) for f in self._folder.glob("*") if f.name.isdigit()), default=0)
        path, idea = self._folder / f"{last + 1:04d}", idea.portable({})
        files, file = {f"source/{name}": source for name, source in (idea.sources or {}).items()}, idea.file
        if idea.pickled:
            files["idea.pickle"] = idea.pickled
        if idea.definition:
            files[f"source/{_DEFINITION}"], file = idea.definition.encode(), _DEFINITION
        path.mkdir(parents=True)
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path / name, content)
        return Attempt(
            path, idea.label, track, code, level(len(since)), idea.name, file, python=_PYTHON
        ).saved()


def _damaged(file: Path, reason: str | None) -> InputError:
    return InputError(
        f"{file} cannot be read ({reason}), and it records the baseline. Restore it, or start a new folder."
    )
