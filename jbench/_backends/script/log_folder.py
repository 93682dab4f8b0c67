"""The folder that holds the output of one comparison's runs."""

import contextlib
import functools
import re
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jbench._support import secrets
from jbench._support.errors import InputError
from jbench._support.text import plain

_LAST_LINES = 20


class LogFolder:
    """A new folder under `parent`, or among the temporary files if there is none that can be written.

    Attributes:
        secrets: The texts to take out of each log as its run ends, since a script may print its arguments.
    """

    def __init__(self, parent: Path | None) -> None:
        self._parent, self._count = parent, 0
        self.secrets: set[str] = set()
        self._unfinished: set[Path] = set()

    @functools.cached_property
    def folder(self) -> Path:
        started = time.strftime("%Y%m%d-%H%M%S-")
        if self._parent:
            with contextlib.suppress(OSError):
                self._parent.mkdir(parents=True, exist_ok=True)
                return Path(tempfile.mkdtemp(prefix=started, dir=self._parent)).absolute()
        try:
            return Path(tempfile.mkdtemp(prefix=f"jbench-{started}"))
        except OSError as error:
            raise unwritable(self._parent or Path("a temporary folder"), str(error.strerror)) from None

    @property
    def stop(self) -> Path:
        """The file that tells all runs to end."""
        return self.folder / "stopped"

    @property
    def has_output(self) -> bool:
        return self._count > 0 and any(self.folder.glob("*.log"))

    def new(self, arm: str, arguments: Mapping[str, Any]) -> Path:
        folder, name = self.folder, re.sub(r"[^\w=-]+", "_", arm)[:40]
        self._count += 1
        lr = f"{arguments['lr']:.3g}" if "lr" in arguments else "_as_written"
        log = folder / f"{self._count:03}-{name}-seed{arguments['seed']}-lr{lr}.log"
        self._unfinished.add(log)
        return log

    def keep(self, log: Path, output: bytes) -> None:
        """A run without output leaves no log. One on another machine has sent its output back."""
        with contextlib.suppress(OSError):
            if not output:
                log.unlink(missing_ok=True)
            elif not log.exists():
                log.write_bytes(output)
        self._finish(log)

    def close(self) -> None:
        for log in list(self._unfinished):
            self._finish(log)
        if self._count:
            with contextlib.suppress(OSError):  # it holds logs
                self.folder.rmdir()

    def _finish(self, log: Path) -> None:
        self._unfinished.discard(log)
        if self.secrets:
            with contextlib.suppress(OSError):
                log.write_bytes(secrets.removed(self.secrets, log.read_bytes()))


def unwritable(log: Path, reason: str) -> InputError:
    return InputError(
        f"A run's log or its temporary files cannot be written: {reason}. The log was to go to "
        f"{plain(str(log))}. Free some space, or set JBENCH_CACHE_DIR and TMPDIR to other folders. Finished "
        "runs are kept."
    )


def tail(output: bytes) -> str:
    """The last lines, as text that cannot control a terminal."""
    lines = output.decode(errors="replace").splitlines()[-_LAST_LINES:]
    return "\n".join(plain(line[-300:]) for line in lines)
