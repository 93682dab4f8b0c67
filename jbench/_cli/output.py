"""Standard output, which gets the result and nothing else."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from jbench._support.encoding import encodable
from jbench._support.errors import InputError


class StandardOutput(contextlib.ExitStack):
    """While it is open, whatever else is printed, from Python or from C, goes to standard error."""

    def __init__(self, as_json: bool, files: Sequence[str] = ()) -> None:
        super().__init__()
        if sys.stdout is None:
            raise InputError("Standard output is closed. To discard the result, send it to the null device.")
        self.as_json, self.is_used, self._stream = as_json, False, sys.stdout
        self._files = files
        self._stream.flush()
        self._real = os.dup(1)
        self.callback(os.close, self._real)
        self.callback(self._point, self._real)
        self._point(2)
        self.enter_context(contextlib.redirect_stdout(sys.stderr))

    def deliver(self, shown: Any, data: Any = None) -> None:
        """Save and print. Each is done even if the other fails, so that a finished result is not lost."""
        data = shown.to_dict() if data is None else data
        try:
            for path in self._files:
                with self._restored():  # the path may be /dev/stdout
                    shown.save(path)
        finally:
            self.print(json.dumps(data, indent=1, allow_nan=False) if self.as_json else str(shown))

    def print(self, text: str) -> None:
        self.is_used = True
        try:
            with self._restored():
                print(encodable(text, self._stream.encoding), file=self._stream, flush=True)
        except BrokenPipeError:  # the reader, such as `head`, has all it wants
            self._discard()
        except OSError as error:
            self._discard()
            raise InputError(f"Cannot write to standard output: {error.strerror}.") from error

    def _discard(self) -> None:
        """What is left in the stream's buffer would fail again when Python ends."""
        with open(os.devnull, "wb") as null:
            self._point(null.fileno(), flush=False)
        self._point(2)

    @contextlib.contextmanager
    def _restored(self) -> Iterator[None]:
        self._point(self._real)
        try:
            yield
        finally:
            self._point(2, flush=False)

    def _point(self, descriptor: int, flush: bool = True) -> None:
        if flush:
            self._stream.flush()
        os.dup2(descriptor, 1)
