"""Readings of a clock. A function that has noted when its program started is no other function for that."""

import contextlib
import datetime
import functools
import re
import time
from pathlib import Path
from typing import Any

import psutil

_CLOCK_ERROR_S = 2
_DATE_AND_TIME = re.compile(r"(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,3}(\d\d)\D?(\d\d)(?:\D?\d\d(?:\.\d+)?)?")


@functools.cache
def process_started() -> float:
    """On the clock of `time.time`, and never later than the truth."""
    return psutil.Process().create_time() - _CLOCK_ERROR_S


def without_readings(value: Any) -> Any:
    """The value, with any time in it that lies between this process's start and now left out."""
    if isinstance(value, datetime.datetime):
        with contextlib.suppress(ValueError, OverflowError, OSError):  # before 1970, or not a time
            return "a time" if _is_recent(value.timestamp()) else value
    if isinstance(value, str | Path) and _DATE_AND_TIME.search(str(value)):
        return _DATE_AND_TIME.sub(lambda match: "a time" if _names_recent(match) else match[0], str(value))
    if type(value) is int and abs(value) < 2**63:
        return "a time" if _is_recent(value) or _is_recent(value / 1e9) else value
    if type(value) is float:
        # These two may count from the machine's start, so a constant that was typed can lie among them.
        clocks = (time.monotonic, time.perf_counter) if round(value, 5) != value else ()
        offsets = [0, *(time.time() - clock() for clock in clocks)]
        return "a time" if any(_is_recent(value + offset) for offset in offsets) else value
    return value


def _is_recent(seconds: float, precision: float = 0) -> bool:
    return process_started() - precision <= seconds <= time.time()


def _names_recent(match: re.Match[str]) -> bool:
    year, month, day, hour, minute = map(int, match.groups())
    with contextlib.suppress(ValueError):  # other digits
        times = [
            datetime.datetime(year, month, day, hour, minute, tzinfo=zone) for zone in (None, datetime.UTC)
        ]
        return any(_is_recent(moment.timestamp(), precision=60) for moment in times)
    return False
