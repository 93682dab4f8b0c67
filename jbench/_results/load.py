"""`jbench.load`: whatever `save` wrote as JSON."""

import os
from typing import Any

from jbench._report import find, study_format
from jbench._results import study_results
from jbench._results.result import Result
from jbench._support.errors import InputError
from jbench._support.files import PathLike


def load(path: PathLike) -> Any:
    """Read a report, from jbench or from the harness before it, or a study. Unknown keys are kept.

    Example:
        >>> jbench.load("report.json").verdict
    """
    try:
        stored = find.read_file(path)
        if find.is_study(stored):
            return study_results.of_kind(stored, study_format.study(stored))
        return Result(stored)
    except InputError as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None
