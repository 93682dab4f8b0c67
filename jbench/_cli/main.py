"""Running a command, and turning its errors into messages and exit codes."""

import contextlib
import gc
import json
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import Any

from jbench._cli.output import StandardOutput
from jbench._cli.parser import parser
from jbench._support.errors import Failure, InputError, NotApplicable, UserCodeError, failure
from jbench._support.machine import collect_seldom
from jbench._support.text import plain

_RESUME = "Run the same command to go on from the work that was saved."


class _Terminated(KeyboardInterrupt):
    pass


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else list(argv)
    output = None
    with contextlib.ExitStack() as stack:
        try:
            try:
                arguments = parser("--json" in words).parse_args(words)
            except InputError:
                output = stack.enter_context(StandardOutput(True))
                raise
            output = stack.enter_context(StandardOutput(arguments.json, arguments.files))
            from jbench._cli import commands

            return commands.run(arguments, output)
        except (Exception, KeyboardInterrupt) as error:
            text, found, code = _explained(error)

        with contextlib.suppress(OSError, InputError):
            print(*map(plain, text.split("\n")), sep="\n", file=sys.stderr)
            if output and output.as_json and not output.is_used:
                output.print(json.dumps({"error": found}, indent=1))
        return code


def run() -> None:
    """The `jbench` program."""
    collect_seldom()
    signal.signal(signal.SIGTERM, _terminate)
    code = main()
    with contextlib.suppress(OSError):
        os.dup2(2, 1)  # C code's buffers, and `atexit`, print on the way out
    gc.freeze()  # what lives to the end need not be scanned then
    sys.exit(code)


def _terminate(number: int, frame: Any) -> None:
    signal.signal(number, signal.SIG_DFL)
    raise _Terminated


def _explained(error: BaseException) -> tuple[str, dict[str, Any], int]:
    """For people, for programs, and the exit code."""
    if isinstance(error, KeyboardInterrupt):
        code = 143 if isinstance(error, _Terminated) else 130
        return f"jbench: interrupted. {_RESUME}", failure("interrupted", _RESUME), code
    if not isinstance(error, Failure):
        found = failure("internal", f"{type(error).__name__}: {error}")
        return "".join(traceback.format_exception(error)), found, 3
    text = f"jbench: {error}"
    if isinstance(error, NotApplicable):
        text = f"jbench: the idea does not fit this track: {error}"
    elif isinstance(error, UserCodeError) and error.__cause__:
        text = "".join([*traceback.format_exception(error.__cause__), "\n", text])
    return text, error.to_dict(), 2
