"""How Weights & Biases, MLflow, Optuna and Ray Tune name their columns and the states of a run."""

import re

FINISHED, FAILED, PRUNED, UNFINISHED = "finished", "failed", "pruned", "unfinished"
_STATES = {
    FINISHED: ("finished", "complete", "completed", "terminated", "done", "success", "succeeded", "ok"),
    FAILED: ("failed", "fail", "error", "errored", "crashed", "diverged", "timeout"),
    PRUNED: ("pruned",),
    UNFINISHED: (
        "running",
        "scheduled",
        "pending",
        "waiting",
        "queued",
        "paused",
        "killed",
        "cancelled",
        "canceled",
        "preempted",
        "preempting",
    ),
}
_INPUT = re.compile(r"(?i)(params|config|hparams|hyperparameters)[./_]")
_OUTPUT = re.compile(r"(?i)(metrics|summary|results?)[./]|tags\.mlflow\.|system_attrs_|_")
_OTHER = re.compile(r"(?i)(tags|user_attrs)[./_]")
_BOOKKEEPING = (
    *("note", "comment", "comments", "remarks", "description"),
    # Weights & Biases
    *("name", "id", "notes", "user", "created", "runtime", "sweep", "end time", "updated", "hostname"),
    # MLflow
    *("run id", "experiment id", "artifact uri", "start time", "duration", "source type", "source name"),
    # Optuna
    *("number", "datetime start", "datetime complete"),
    # Ray Tune
    *("trial id", "training iteration", "done", "date", "timestamp", "pid", "node ip", "logdir"),
    *("time this iter s", "time total s", "time since restore", "iterations since restore"),
    *("checkpoint dir name", "experiment tag", "should checkpoint"),
)


def words(column: str) -> tuple[str, ...]:
    """Those of a column's own name, without a tracker's prefix or the fields that it is nested in."""
    return all_words(re.split(r"[./]", without_prefix(column).strip(" ./"))[-1])


def without_prefix(column: str) -> str:
    match = _INPUT.match(column) or _OUTPUT.match(column) or _OTHER.match(column)
    return column[match.end() :] if match else column


def all_words(column: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)
    return tuple(re.findall(r"[^\W_]+", spaced.lower()))


def is_input(column: str) -> bool:
    """Whether the tracker calls it a parameter of the run. A data set's name can be one."""
    return bool(_INPUT.match(column))


def is_output(column: str) -> bool:
    """Whether the tracker calls it a result of the run."""
    return bool(_OUTPUT.match(column))


def is_bookkeeping(column: str) -> bool:
    return " ".join(all_words(column)) in _BOOKKEEPING


def state(cell: object) -> str | None:
    """What a word in a column of states means, if it is known."""
    word = str(cell).strip().lower().removeprefix("trialstate.")
    return next((meaning for meaning, known in _STATES.items() if word in known), None)
