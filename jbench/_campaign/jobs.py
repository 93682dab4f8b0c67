"""What a worker is asked to do, and what it answers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jbench._campaign.portable import Portable
from jbench._plan.seeds import Seeds
from jbench._support.errors import failure


class Promoted(NamedTuple):
    """An idea that is part of the baseline, with the pickled `Outcome.setting` that it won with."""

    idea: Portable
    setting: bytes


@dataclasses.dataclass(frozen=True)
class Job:
    """One comparison. Without an idea, it only looks up the track and the baseline.

    Attributes:
        options: The plain arguments of `compare` that every round has in common.
        timeout: Its limit in seconds.
        known: The fingerprint of the report already saved for it, if any.
        x64: The campaign's 64-bit setting.
        runs: The baseline's cache entries made elsewhere; None where workers share a cache.
        code: In a later round, what the arms computed when they were screened.
        confirms: In a later round, the fingerprint of that screening.
        baseline: The idea to compare against, until one is promoted.
        grid: The idea's, pickled.
        promoted: The ideas that the baseline is made of, in order.
        is_total: Compare all of those together with the first baseline. `idea` is then only a name.
    """

    idea: Portable | None
    track: Portable
    seeds: Seeds
    options: Mapping[str, Any]
    timeout: float
    known: str | None = None
    x64: bool | None = None
    runs: Mapping[str, bytes] | None = None
    code: str | None = None
    baseline: Portable | None = None
    grid: bytes | None = None
    promoted: Sequence[Promoted] = ()
    is_total: bool = False
    confirms: str | None = None
    match: str | None = None
    challenge: bool = False

    @property
    def cell(self) -> tuple[str, str]:
        return self.idea.label if self.idea else "", self.track.label


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`status` is "done", "unchanged", "edited", "skipped" or "failed".

    Attributes:
        error: Why it was skipped or failed; see `Failure.to_dict`.
        details: The traceback, or the last output of a process that died.
        runs: The baseline's cache entries that the job was not sent.
        reusable: Whether the process is fit for another job.
        setting: The idea's chosen hyperparameters other than `lr`, pickled.
    """

    status: str
    report: dict[str, Any] | None = None
    error: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    details: str = ""
    runs: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    reusable: bool = True
    setting: bytes | None = None

    @staticmethod
    def failed(kind: str, message: str, details: str = "") -> "Outcome":
        return Outcome("failed", error=failure(kind, message), details=details, reusable=False)

    @property
    def reason(self) -> str:
        return self.error.get("message", "").partition("\n")[0]
