"""`jbench.audit`: recompute reports from their scores and say what to doubt."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jbench._evidence.evidence import Evidence
from jbench._evidence.figures import percent
from jbench._report import recheck, study_format, write
from jbench._report.find import NoReport
from jbench._results.load import load
from jbench._results.result import Result
from jbench._results.study_results import Study, of_kind
from jbench._runs.table import ResultWarning
from jbench._stats.paired import ALPHA, BETTER
from jbench._support.errors import InputError
from jbench._support.files import PathLike
from jbench._views import html, terminal
from jbench._views.summary import Table

_ENDINGS = (".json", ".txt", ".md")


@dataclasses.dataclass(frozen=True, repr=False)
class Audit:
    """The audit of many reports.

    Attributes:
        reports: One record for each report read, for `pandas.DataFrame`. For a win, `fdr` is
            `"survives"`, `"needs more seeds"` or `"does not survive"`.
        errors: The path and the cause for each file that could not be read.
    """

    reports: list[dict[str, Any]]
    errors: list[dict[str, str]]

    def to_dict(self) -> dict[str, Any]:
        return {"reports": self.reports, "errors": self.errors}

    def _table(self) -> Table:
        rows = [
            [
                row["path"],
                row["verdict"],
                percent(row["delta_rel_pct"]),
                f"{row['p_value']:.3g}",
                "yes" if row["trusted"] else "NO",
                row["fdr"] or "",
                ", ".join(dict.fromkeys(warning["code"] for warning in row["warnings"])),
            ]
            for row in self.reports
        ]
        wins = [row for row in self.reports if row["fdr"]]
        survivors = [row for row in wins if row["fdr"] == "survives"]
        title = (
            f"Reports: {len(rows)}. Unreadable: {len(self.errors)}. Wins: {len(wins)}. "
            f"Surviving a 5% false-discovery rate: {len(survivors)}, "
            f"of which trusted: {sum(row['trusted'] for row in survivors)}."
        )
        return Table(
            title, ["report", "verdict", "effect", "p", "trusted", "after correction", "warnings"], rows
        )

    def __str__(self) -> str:
        errors = [terminal.plain(error["message"]) for error in self.errors]
        return "\n".join([terminal.titled(self._table()), *errors])

    def __repr__(self) -> str:
        return f"<Audit. {self._table().title}>"

    def _repr_html_(self) -> str:
        return html.card(html.table(self._table()) + html.notes([error["message"] for error in self.errors]))


def audit(path: PathLike | Sequence[PathLike]) -> Any:
    """Recompute every statistic of a report from its per-seed scores, and list what to doubt.

    A file gives a `Result` whose verdict and p-value are the recomputed ones; the stated figures stay
    in its report. A folder, or a list of paths, gives a table with a false-discovery correction over
    all of it, as `.reports` and `.errors`.

    Example:
        >>> [warning.code for warning in jbench.audit("old_report.txt").warnings]
        >>> print(jbench.audit("reports/"))
    """
    if isinstance(path, str | os.PathLike):
        return audit_many([path]) if Path(path).expanduser().is_dir() else audit_one(path)
    return audit_many(path)


def audit_one(path: PathLike) -> Result | Study:
    stated = load(path)
    if isinstance(stated, Study):
        return of_kind(*study_format.audited(stated._report, stated._study))
    found = recheck.audit(stated._report, stated._evidence)
    return Result(write.audited(stated._report, found), _evidence=found)


def audit_many(paths: Sequence[PathLike]) -> Audit:
    from scipy.stats import false_discovery_control  # slow to import

    reports: list[dict[str, Any]] = []
    errors: list[dict[str, str]] = []
    named = {Path(path).expanduser() for path in paths}
    for file in dict(_files(paths)).values():
        try:
            reports += _records(file)
        except InputError as error:
            beside_report = file.suffix != ".json" and file.with_suffix(".json").is_file()
            is_export = isinstance(error, NoReport) and file not in named and beside_report
            if not is_export:
                errors.append({"path": str(file), "message": str(error)})
    if not reports and not errors:
        raise InputError(f"No report in {', '.join(map(str, paths))}: no file ends in {', '.join(_ENDINGS)}.")
    # Only wins are discoveries: a folder of clear losses must not carry a lucky win through.
    p_values = [row["p_value"] if row["verdict"] == BETTER else 1.0 for row in reports]
    for row, q in zip(reports, false_discovery_control(p_values).tolist(), strict=True):
        at_floor = row["p_value"] <= row.pop("smallest_p") * (1 + 1e-9)
        status = "survives" if q < ALPHA else "needs more seeds" if at_floor else "does not survive"
        row |= {"q_value": q, "fdr": status if row["verdict"] == BETTER else None}
    return Audit(reports, errors)


def _records(file: Path) -> list[dict[str, Any]]:
    """A study gives one for each of its rows."""
    found = audit_one(file)
    if isinstance(found, Result):
        return [_record(str(file), found._evidence)]
    study = found._study
    return [_record(f"{file}: {row.label}", row.evidence, study.audit_warnings) for row in study.rows]


def _record(path: str, evidence: Evidence, of_study: Sequence[ResultWarning] = ()) -> dict[str, Any]:
    test, warnings = evidence.test, [*of_study, *evidence.conclusion.warnings]
    return {
        "path": path,
        "track": evidence.task.name,
        "verdict": test.verdict,
        "p_value": test.p_value,
        "smallest_p": test.smallest_p,
        "n_pairs": test.n_pairs,
        "delta_mean": test.delta_mean,
        "delta_rel_pct": test.delta_rel_pct,
        "trusted": not any(warning.breaks_trust for warning in warnings),
        "warnings": [vars(warning) for warning in warnings],
    }


def _files(paths: Sequence[PathLike]) -> Iterator[tuple[str, Path]]:
    """Each file under its real path, so that one named twice is counted once."""
    for path in (Path(path).expanduser() for path in paths):
        if not path.is_dir():
            yield os.path.realpath(path), path
            continue
        is_campaign = (path / "campaign.json").is_file() and (path / "reports").is_dir()
        for folder, folders, names in os.walk(path / "reports" if is_campaign else path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                file = Path(folder, name)
                is_report = not name.startswith(".") and file.suffix.lower() in _ENDINGS
                if is_report and (file.is_file() or not file.exists()):
                    yield os.path.realpath(file), file
