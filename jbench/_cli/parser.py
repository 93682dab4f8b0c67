"""The commands and their flags. A flag that is left out takes the default of the Python argument."""

import argparse
from typing import Any, NoReturn

from jbench._support.errors import InputError
from jbench._version import VERSION

_EXIT_CODES = (
    "Exit codes: 0 finished, whatever the verdict; 1 judge discards the edit, a track broke its contract, a "
    "rerun found a change, or every comparison of a campaign failed; 2 bad input, a fault in your code, or "
    "output that cannot be written; 3 a fault in jbench; 130 interrupted; 143 terminated."
)
_NUMBER: dict[str, Any] = {"type": int, "metavar": "N"}
_SWITCH: dict[str, Any] = {"action": "store_true"}
_OFF: dict[str, Any] = {"action": "store_false"}
_ARGUMENTS: dict[str, tuple[str, dict[str, Any]]] = {
    "idea": (
        "a registered name, or file.py:function; for a script, its arguments as name=value,...",
        {"metavar": "IDEA"},
    ),
    "track": (
        "a name such as tabular or 'recall(pairs=6)'; file.py:name; a table; a .txt or .npy file; or a "
        "script: file.py:function with --direction, or a quoted command with {seed} and {lr}",
        {"metavar": "TRACK"},
    ),
    "sizes": (
        "lists that grow together, such as width=16,32,64 steps=500,1000,2000 (the track's own ladder)",
        {"nargs": "*", "metavar": "NAME=SIZES"},
    ),
    "--rungs": ("how many to climb (all that are listed, or 3 of the track's own)", _NUMBER),
    "--all-rungs": ("go on even if the idea has lost on two rungs", _OFF | {"dest": "stop_early"}),
    "path": ("a report, a study or a campaign's folder", {"metavar": "REPORT"}),
    "id": ("a result's id in the list, or last", {"nargs": "?", "metavar": "ID"}),
    "paths": ("reports, or folders of them", {"nargs": "+", "metavar": "PATH"}),
    "words": ("after --, a command with {seed}, and with {lr} to tune it", {"nargs": "+", "metavar": "WORD"}),
    "--against": ("the Git revision that is the baseline (HEAD)", {"default": "HEAD", "metavar": "REVISION"}),
    "--name": ("what the history calls the edit (the files that it changes)", {}),
    "--json": ("print the result, or the error, as JSON, and nothing else", _SWITCH),
    "--out": (
        "also write to FILE; its ending picks the format: .json .html .md .tex .csv .txt .png .svg .pdf; "
        "may be repeated",
        {"action": "append", "dest": "files", "default": [], "metavar": "FILE"},
    ),
    "--baseline": ("another idea to compare against", {"metavar": "IDEA"}),
    "--grid": (
        "JSON, or name=a,b,c or name=loguniform(a,b) or name=uniform(a,b), repeatable",
        {"action": "append"},
    ),
    "--baseline-grid": ("the baseline's grid, kept as given", {"action": "append", "metavar": "GRID"}),
    "--trials": ("the points to draw from ranges (8)", _NUMBER),
    "--worth": ("say what the effect is worth in training, also if the idea is worse", _SWITCH),
    "--challenge": ("test a win against tricks, size, work, more training and more width", _SWITCH),
    "--match": ("params or work, to give both arms as much of it", {}),
    "--parts": ("take the ideas as parts of one: each alone, all, and all but each", _SWITCH),
    "--seeds": ("a count (8), a list such as 0,1,5, or auto in a comparison", {}),
    "--max-runs": ("the most runs to make, of both arms together", _NUMBER),
    "--tuned": ("both arms are tuned already: run each once a seed, at the lr that you give it", _SWITCH),
    "--max-seeds": ("the most that auto may use (32)", _NUMBER),
    "--margin": ("also test for no difference above this fraction, such as 0.05", {"type": float}),
    "--metric": ("the deciding metric (the track's first)", {}),
    "--epochs": ("in place of the track's budget", _NUMBER),
    "--steps": ("likewise, in steps", _NUMBER),
    "--batch-size": ("in place of the track's", _NUMBER),
    "--precision": ("of matrix products: highest, high or default", {}),
    "--vectorize": ("how a call covers its seeds: auto, vmap or map", {}),
    "--target": ("the column to predict, if TRACK is a table's file", {"metavar": "COLUMN"}),
    "--groups": ("a column whose values are each kept on one side of a split", {"metavar": "COLUMN"}),
    "--time": ("a column of times, so that only the past is trained on", {"metavar": "COLUMN"}),
    "--drop": ("a column to leave out; may be repeated", {"action": "append", "metavar": "COLUMN"}),
    "--task": ("regression, classification or multilabel, if the target leaves a doubt", {}),
    "--positive": ("of two classes, the one that metrics such as average_precision look for", {}),
    "--csv": (
        "an option of DuckDB's reader, such as decimal_separator=,",
        {"action": "append", "metavar": "NAME=VALUE"},
    ),
    "--categories": (
        "a column of codes that are no amounts; may be repeated",
        {"action": "append", "metavar": "COLUMN"},
    ),
    "--missing": (
        "a word or number that means a gap; may be repeated",
        {"action": "append", "metavar": "VALUE"},
    ),
    "--weights": ("a column of weights for the rows", {"metavar": "COLUMN"}),
    "--gap": ("with --time, the rows to leave out between the parts", _NUMBER),
    "--sheet": ("of a workbook (its first)", {}),
    "--direction": ("lower or higher, whichever score of a script or a table of runs is better", {}),
    "--default": (
        "an argument of the script's baseline; may be repeated",
        {"action": "append", "metavar": "NAME=VALUE"},
    ),
    "--lrs": (
        "the learning rates at which a script's tuning starts",
        {"type": float, "nargs": "+", "metavar": "LR"},
    ),
    "--pattern": (
        "for val, test or a further metric of a script, a regular expression whose group is that score",
        {"action": "append", "metavar": "NAME=REGEX"},
    ),
    "--score-file": ("the file to which a script writes its result", {"metavar": "FILE"}),
    "--trust-stored": ("let a verdict rest on a script's stored runs, and repeat none", _SWITCH),
    "--gpus": ("how many GPUs each run of a script gets", _NUMBER),
    "--executor": ("an executor for a script's runs", {"metavar": "FILE.py:NAME"}),
    "runs": ("a table with a row for each run", {"metavar": "TABLE"}),
    **{
        f"--{role}": (f"the name of that column ({role})", {"metavar": "COLUMN"})
        for role in ("method", "seed", "val", "test")
    },
    "--hyperparameters": ("the columns that were tuned", {"nargs": "+", "metavar": "COLUMN"}),
    "--outputs": ("columns that only describe a run", {"nargs": "+", "metavar": "COLUMN"}),
    "--val-direction": ("lower or higher, if the validation score is better the other way", {}),
    "--extra-work": ("trust a winner that trained for more epochs or steps, since that is meant", _SWITCH),
    "--repeat": ("a column that counts repeats, such as folds", {"metavar": "COLUMN"}),
    "--lr": ("the column of learning rates, if its name is not a usual one", {"metavar": "COLUMN"}),
    "--idea": ("the one method to compare (every other)", {"metavar": "METHOD"}),
    "--any-work": ("with --promote, also promote a win that needs more work", _SWITCH),
    "--promote": ("make the best confirmed win the baseline of later campaigns in this folder", _SWITCH),
    "--workers": ("a campaign's comparisons at once, or a script's runs (one for each GPU)", _NUMBER),
    "--timeout": (
        "for one comparison of a campaign (900), or one run of a script",
        {"type": float, "metavar": "SECONDS"},
    ),
    "--memory": ("a worker's limit, such as 8GB (80%% of the machine)", {"metavar": "SIZE"}),
    "--ray": ("run on this Ray cluster", {"metavar": "ADDRESS"}),
    "--no-progress": ("show no progress line", _OFF | {"dest": "progress"}),
    "--no-cache": ("neither read nor write the cache of runs", _OFF | {"dest": "cache"}),
}
TABLE = (
    "--target --groups --time --drop --task --positive --csv --categories --missing --weights --gap --sheet"
)
_SCRIPT = (
    "--direction --default --lrs --workers --gpus --timeout --executor --pattern --score-file --trust-stored"
)
_RUN = (
    "--json --baseline --seeds --metric --epochs --steps --batch-size --precision --no-progress --no-cache "
    + TABLE
)
_PLAN = f"--grid --baseline-grid --trials --match --max-runs --tuned {_RUN} {_SCRIPT}"
_STUDY = f"{_PLAN} --worth --challenge --margin --vectorize --out"
_COMMANDS = {
    "compare": (
        "tune an idea and its baseline, and judge them on paired seeds",
        f"idea track --max-seeds {_STUDY}",
    ),
    "check": (
        "trace a comparison, and say what it would cost or why it would fail",
        f"idea track --max-seeds {_PLAN}",
    ),
    "ablate": ("judge several ideas, or the parts of one, against one baseline", f"track --parts {_STUDY}"),
    "suite": ("judge an idea on several tracks, and pool them", f"idea {_STUDY}"),
    "scale": (
        "see whether a gain lasts up a ladder of sizes",
        f"idea track sizes --rungs --all-rungs {_STUDY}",
    ),
    "campaign": (
        "compare many ideas on many tracks, resumably",
        "--grid --challenge --promote --any-work --max-seeds --margin --workers --timeout --memory --ray "
        f"{_RUN}",
    ),
    "judge": (
        "keep (exit code 0) or discard (1) the edit in a Git working tree",
        f"words --against --name --margin --metric --json --out --no-progress --no-cache {_SCRIPT}",
    ),
    "from-runs": (
        "judge finished runs from a table",
        "runs --baseline --direction --idea --method --seed --val --test --repeat --lr --hyperparameters "
        "--outputs --val-direction --extra-work --margin --csv --json --out",
    ),
    "rerun": (
        "run a report's files and call again, and say whether its verdict holds",
        "path --json --no-progress",
    ),
    "list": ("describe the tracks and ideas that have names", "--json"),
    "show": ("print or convert a saved report, a study, or a campaign's leaderboard", "path --json --out"),
    "audit": ("recompute reports from their scores and list what to doubt", "paths --json"),
    "check-track": (
        "test that a track is pure and that its baseline learns",
        f"track --json --no-cache {TABLE}",
    ),
    "history": ("list past results, or open one", "id --json --out"),
    "schema": ("print the JSON Schema of a report", ""),
    "cache": ("show or empty the cache of finished runs, those of scripts too", ""),
}


class _Parser(argparse.ArgumentParser):
    as_json = False

    def error(self, message: str) -> NoReturn:
        if self.as_json:
            raise InputError(f"{message}. See {self.prog} --help.")
        super().error(message)


def parser(as_json: bool = False) -> argparse.ArgumentParser:
    description = "Does an idea beat a fairly tuned baseline, and for the claimed reason?"
    root = _Parser(prog="jbench", description=description, epilog=_EXIT_CODES)
    root.set_defaults(json=False, files=[])
    root.add_argument("--version", action="version", version=f"jbench {VERSION}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    subs = {
        name: commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for name, (summary, _) in _COMMANDS.items()
    }
    subs["ablate"].add_argument("ideas", nargs="+", metavar="[NAME=]IDEA", help=_ARGUMENTS["idea"][0])
    campaign = subs["campaign"]
    campaign.add_argument(
        "ideas", nargs="+", metavar="IDEA", help="names, file.py:function, files or folders"
    )
    campaign.add_argument("--tracks", "--track", nargs="+", action="extend", required=True, metavar="TRACK")
    campaign.add_argument(
        "--out", required=True, metavar="DIR", help="the campaign's folder; run again to resume"
    )
    for name, sub in subs.items():
        root.as_json = sub.as_json = as_json
        for argument in _COMMANDS[name][1].split():
            sub.add_argument(argument, help=_ARGUMENTS[argument][0], **_ARGUMENTS[argument][1])
    subs["suite"].add_argument(
        "tracks", nargs="*", metavar="TRACK", help="or a set: quick, sequence or all (quick)"
    )
    subs["from-runs"].add_argument(
        "--task", metavar="COLUMN", help="a column whose values are problems of their own, such as data sets"
    )
    subs["cache"].add_argument("action", nargs="?", choices=("info", "clear"), default="info")
    return root
