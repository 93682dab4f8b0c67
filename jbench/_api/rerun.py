"""`jbench.rerun`: a report's call again, from its own files."""

import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import Any

import numpy as np

from jbench._api.ablate import ablate
from jbench._api.calls import value_of
from jbench._api.compare import compare
from jbench._api.scale import scale
from jbench._api.suite import suite
from jbench._report.fields import table, text
from jbench._results.load import load
from jbench._runs.on_run import OnRun
from jbench._support.errors import InputError
from jbench._support.files import PathLike, file_digest
from jbench._support.modules import loading
from jbench._views.terminal import plain

_FUNCTIONS: dict[str, Any] = {"compare": compare, "ablate": ablate, "suite": suite, "scale": scale}


@dataclasses.dataclass(frozen=True)
class Rerun:
    """What `rerun` found. `holds` is False if a file or a verdict changed. `result` is the new one."""

    holds: bool
    message: str
    result: Any = dataclasses.field(default=None, repr=False)

    def __str__(self) -> str:
        return plain(self.message)


def rerun(
    path: PathLike, *, progress: bool = True, cache: bool = False, on_run: OnRun | None = None
) -> Rerun:
    """Train a saved comparison or study again, and say whether its verdict holds.

    It runs the Python files that the report names, so use it only on files that you trust. They are looked
    for beside the report, in the folders above it, and in the current folder. A secret argument, such as
    `hf_token`, is asked for, unless the variable `JBENCH_SECRET_HF_TOKEN` has it.

    Args:
        cache: Take finished runs from the cache, in place of training them again.
        on_run: As in `compare`.

    Example:
        >>> jbench.rerun("report.json").holds
    """
    old = load(path)
    call = table(old._report.get("call"))
    if text(call.get("function")) not in _FUNCTIONS:
        raise InputError(
            f"{path} records no call: it is from a campaign, a table of runs, or a jbench before 0.3."
        )
    if lacks := text(call.get("lacks")):
        raise InputError(
            f"{path} cannot be run again: it lacks {lacks}. Put it in a Python file of its own, and give it "
            "as 'file.py:name'."
        )
    hashes, here = table(call.get("files")), Path(path).expanduser().resolve()
    folder = max(
        [*here.parents, Path.cwd()], key=lambda place: sum((place / name).is_file() for name in hashes)
    )
    if missing := [name for name in hashes if not (folder / name).is_file()]:
        raise InputError(f"{path} needs {', '.join(missing)}. Put the report in the folder that has them.")
    if changed := [name for name, digest in hashes.items() if file_digest(folder / name) != digest]:
        kinds = [f"{name} ({'code' if name.endswith('.py') else 'data'})" for name in changed]
        return Rerun(False, f"Changed since the report was made: {', '.join(kinds)}. Nothing was run.")
    if code := [name for name in hashes if name.endswith(".py")]:
        print(plain(f"jbench: running {', '.join(code)} from {folder}"), file=sys.stderr)
    with contextlib.chdir(folder), loading():
        arguments = value_of({"dict": table(call.get("arguments"))})
        try:
            new = _FUNCTIONS[call["function"]](
                **arguments | {"progress": progress, "cache": cache, "on_run": on_run}
            )
        except TypeError as error:
            raise InputError(f"The report's call does not fit this jbench: {error}.") from error
    holds = _verdicts(old) == _verdicts(new)
    outcome = "The verdict holds" if holds else f"The verdict has changed from {old._summary().headline!r}"
    return Rerun(holds, f"{outcome}: {new._summary().headline}. {_agreement(old, new)}", new)


def _rows(document: Any) -> list[Any]:
    return list(document.results.values()) if hasattr(document, "results") else [document]


def _verdicts(document: Any) -> list[Any]:
    corrected = [row["verdict"] for row in getattr(document, "rows", ())] or [document.verdict]
    return [document._summary().verdict, document.trusted, *corrected]


def _agreement(old: Any, new: Any) -> str:
    """An effect is within seed noise if it lies in the old one's 95% interval."""
    pairs = [(a._evidence, b._evidence) for a, b in zip(_rows(old), _rows(new), strict=False)]
    arms = [both for first, second in pairs for both in zip(first.arms, second.arms, strict=True)]
    if all(np.array_equal(first.scores, second.scores, equal_nan=True) for first, second in arms):
        return "The scores are identical."
    effects = [(first.test.ci95, second.test.delta_mean) for first, second in pairs]
    if all(ends and effect is not None and ends[0] <= effect <= ends[1] for ends, effect in effects):
        return "The scores differ within seed noise, as they may on another machine or library version."
    return "The scores differ by more than seed noise."
