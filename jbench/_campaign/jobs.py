"""What a worker is asked to do, and what it answers."""

import dataclasses
import pickle
import struct
from collections.abc import Mapping
from typing import IO, Any

from jbench._campaign.parcels import Parcel
from jbench._protocol.seeds import Seeds


@dataclasses.dataclass(frozen=True)
class Job:
    """One comparison.

    Attributes:
        options: Further arguments of `compare`.
        timeout: Its limit in seconds.
        known: The fingerprint of the report already saved for it, if any.
        x64: The campaign's 64-bit setting.
        baseline: The baseline's cache entries made elsewhere; None where workers share a cache.
    """

    idea: Parcel
    track: Parcel
    seeds: Seeds
    options: Mapping[str, Any]
    timeout: float
    known: str | None = None
    x64: bool | None = None
    baseline: Mapping[str, bytes] | None = None


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`status` is "done", "unchanged", "skipped" or "failed".

    Attributes:
        details: The traceback, or the last output of a process that died.
        baseline: The baseline's cache entries that the job was not sent.
        reusable: Whether the process is fit for another job.
    """

    status: str
    report: dict[str, Any] | None = None
    reason: str = ""
    details: str = ""
    baseline: Mapping[str, bytes] = dataclasses.field(default_factory=dict)
    reusable: bool = True


def send(pipe: IO[bytes], message: Any) -> None:
    blob = pickle.dumps(message)
    pipe.write(struct.pack("<Q", len(blob)) + blob)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """The next message from our own parent or child process, or None if it has gone."""
    try:
        return pickle.loads(pipe.read(struct.unpack("<Q", pipe.read(8))[0]))
    except (struct.error, EOFError, pickle.UnpicklingError):
        return None
