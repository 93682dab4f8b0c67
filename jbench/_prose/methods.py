"""The protocol as it ran, in one paragraph for a methods section."""

import re
from collections.abc import Iterator, Sequence

from jbench._evidence.challenges import CONDITIONS
from jbench._evidence.evidence import Evidence
from jbench._evidence.study import StudyEvidence
from jbench._prose import sentences
from jbench._runs.table import ArmRuns
from jbench._stats.multiple import uses_max_t
from jbench._support.names import listed, plural

_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TESTS = {
    "sign-flip, exact": "an exact sign-flip test of the paired differences",
    "sign-flip, sampled": "a sign-flip test of the paired differences, with 20,000 random flips",
    "sign, exact": "an exact sign test, in which a run that diverged loses its pair",
    "t, over seeds": "a paired t-test, since the seeds were too few for an exact test",
    "t, over folds": "a t-test of the paired differences, with the folds as its samples",
    "t, over seeds and rows": "a paired t-test whose variance includes that of the test rows, by a jackknife",
    "permutation, exact": "an exact permutation test of the difference of the means",
    "permutation, sampled": "a permutation test of the difference of the means, with 20,000 permutations",
}


def of_comparison(evidence: Evidence) -> str:
    if not evidence.protocol.by_validation and evidence.task.source == "track":
        return "This report does not record how it was tuned."
    ran = [f"{CONDITIONS.get(c.name, c.name)} ({c.detail})" for c in evidence.challenges if c.rematch]
    challenged = f"We tested the win again on new seeds, with the learning rates tuned again: {listed(ran)}."
    opening = _opening(evidence, _name(evidence, evidence.idea), _task(evidence))
    return _paragraph(opening, *_protocol([evidence]), challenged if ran else "")


def of_study(study: StudyEvidence) -> str:
    first, rows = study.first, [row.evidence for row in study.rows]
    idea, labels = _name(first, first.idea), listed([row.label for row in study.rows])
    tasks = listed(list(dict.fromkeys(map(_task, rows))))
    is_max_t = uses_max_t([corrected.test for corrected in study.corrected])
    by = "a step-down max-T test" if is_max_t else "Holm's method"
    corrected = f"We corrected the p-values for the {len(rows)} comparisons by {by}, but not the intervals."
    closing = {
        "suite": "We pooled the tasks by a sign-flip test of each seed's wins minus its losses.",
        "scale": (
            "Both arms were tuned again at each size. The compute multiplier takes the baseline's error "
            "above the floor to fall as a power of compute, with the exponent between neighbouring sizes. We "
            "tested its change from the smallest to the largest size by a jackknife over the seeds."
        ),
    }
    subject = {"ablation": labels, "scale": f"{idea}, at {labels},"}.get(study.kind, idea)
    return _paragraph(
        _opening(first, subject, tasks),
        *_protocol(rows),
        corrected if len(rows) > 1 else "",
        closing.get(study.kind, ""),
    )


def _paragraph(*sentences: str) -> str:
    return _TERMINAL_CODES.sub("", " ".join(" ".join(sentences).split()))


def _name(evidence: Evidence, arm: ArmRuns) -> str:
    return f"the {arm.role}" if evidence.label(arm) == arm.role else arm.name


def _opening(evidence: Evidence, ideas: str, tasks: str) -> str:
    tool = f"jbench {evidence.provenance.environment.versions.get('jbench', '')}".strip()
    return f"Using {tool}, we compared {ideas} with {_name(evidence, evidence.baseline)} on {tasks}."


def _task(evidence: Evidence) -> str:
    budget, metric = evidence.task.budget, f"{evidence.task.metric}, {evidence.task.direction} is better"
    if evidence.task.source != "track":
        kind = "the training script" if evidence.task.source == "script" else "the finished runs in"
        return f"{kind} {evidence.task.name} ({metric})"
    if not (budget.n_train and budget.n_val and budget.n_test):
        return f"the task {evidence.task.label} ({metric})"
    train = f"{budget.n_train:,} training examples"
    if budget.fresh_data:
        train = "new training examples at every step"
    sizes = f"{train}, {budget.n_val:,} for validation and {budget.n_test:,} for testing"
    return f"the task {evidence.task.label} ({metric}; {sizes})"


def _protocol(rows: Sequence[Evidence]) -> Iterator[str]:
    """What the rows have in common is said once."""
    yield from _training(rows)
    for evidence in rows:
        arms = evidence.arms if evidence is rows[0] else [evidence.idea]
        for arm in arms:
            for statement in sentences.statements(arm):
                yield f"{sentences.capital(_name(evidence, arm))} {statement}."
    for sentence in (_seeds, _tuning, _test):
        yield from dict.fromkeys(map(sentence, rows))


def _training(rows: Sequence[Evidence]) -> Iterator[str]:
    """Arms that were trained alike share a sentence."""
    ways: dict[str, list[str]] = {}
    for evidence in rows:
        if evidence.task.source != "track":
            continue
        for arm in evidence.arms:
            name = _name(evidence, arm)
            if len({row.task.label for row in rows}) > 1:
                name = f"{name} on {evidence.task.label}"
            ways.setdefault(_how(evidence, arm), []).append(name)
    for how, names in ways.items():
        subject = listed(list(dict.fromkeys(names)))
        if len(ways) == 1:
            subject = "both arms" if len(names) == 2 else "all arms"
        yield f"We trained {subject} {how}."
    if rows[0].runs.has_equal_work:
        yield "These lengths give the arms the same number of floating-point operations."
    if rows[0].protocol.match == "params":
        yield "We changed the width to give the arms about the same number of parameters."


def _how(evidence: Evidence, arm: ArmRuns) -> str:
    budget = evidence.task.budget
    steps = (arm.details.work and arm.details.work.n_steps) or budget.steps
    length = plural(steps, "step") if steps else plural(budget.epochs or 0, "epoch")
    trained = f" with {sentences.training(arm)}" if sentences.training(arm) else ""
    frozen = ""
    if arm.details.n_trainable and arm.details.n_params:
        frozen = f", updating {arm.details.n_trainable:,} of {arm.details.n_params:,} parameters"
    has_own_size = arm.details.training and arm.details.training.batch_size
    batches = "" if has_own_size else f" at batch size {budget.batch}"
    return f"for {length}{batches}{trained}{frozen}"


def _seeds(evidence: Evidence) -> str:
    shared, seeds = evidence.test.shared_rows, plural(evidence.n, "seed")
    if not evidence.test.is_paired:
        others = plural(len(evidence.baseline.scores), "seed")
        return (
            f"The seeds were not paired: {evidence.idea.name} ran on {seeds}, and the baseline on {others}."
        )
    if evidence.task.source != "track":
        return f"The arms shared {seeds}."
    tested = ""
    if shared and shared.folds:
        folds = plural(len(set(shared.folds)), "fold")
        tested = f" Each seed was tested on one of {folds} of the {shared.rows:,} rows."
    elif shared:
        tested = " All seeds were tested on the same rows."
    return f"The arms shared {seeds}, which fix the data, the initialisation key and the batch order.{tested}"


def _tuning(evidence: Evidence) -> str:
    baseline, idea = (arm.tuning.n_tried for arm in evidence.arms)
    if evidence.idea.tuning.is_by_user:
        return f"We had tuned both arms beforehand, and ran each at one configuration{_kept(evidence)}."
    if not evidence.protocol.by_validation:
        if baseline * idea > 1:
            return "There were no validation scores, so test scores chose the runs."
        return "There were no validation scores."
    noun = "setting" if evidence.idea.tuning.rates else "configuration"
    counts = f"{plural(baseline, noun)} for the baseline and {idea} for the idea"
    if baseline == idea:
        counts = f"{plural(idea, noun)} for each arm"
    pilots = len(evidence.protocol.tuning_seeds or ())
    where = f"on {pilots} separate pilot seeds" if pilots else "on each seed"
    if evidence.protocol.by_halves:
        where = "on up to half of each setting's runs, which were then not tested"
    if evidence.idea.tuning.rates:
        chosen = _search(evidence)
        if evidence.idea.tuning.settings or evidence.baseline.tuning.settings:
            chosen += f" We chose the other hyperparameters by validation score {where}, among {counts}."
    else:
        kept = _kept(evidence)
        if evidence.idea.tuning.possible_gain and evidence.task.source != "table" and not pilots:
            where = "on the test seeds' validation sets"
        chosen = f"We chose among {counts} by validation score {where}{kept}."
        if baseline == idea == 1:
            return f"Each arm had one configuration, which was not tuned{kept}."
    if evidence.task.scored_on == "validation":
        return chosen
    return f"{chosen} No configuration was chosen by its test scores."


def _search(evidence: Evidence) -> str:
    """The search for the learning rate, as the release that made the report did it."""
    possible_gain = evidence.idea.tuning.possible_gain
    if possible_gain is None:
        return (
            "For each arm and seed, we chose the learning rate by validation score. The rates tried were a "
            "factor of 3 apart, with a random offset that the arms shared, and the range was extended "
            "whenever the best learning rate was at its edge."
        )
    if not possible_gain.by_neighbours:
        return (
            "For each arm, we tried learning rates a factor of 5 apart on one seed, and finer ones around "
            "the best on further seeds. We fitted one curve to the validation scores of each group of 8 to "
            "15 seeds, and ran every seed near that curve's minimum. The search went on while finer tuning "
            "could have changed the verdict, up to a limit on the runs."
        )
    return (
        "For each arm, we chose one learning rate by validation score, with a pattern search on its "
        "logarithm. It began with learning rates a factor of 4 apart, and divided the gaps beside the best "
        "one for as long as finer tuning could have changed the verdict, up to a limit on the runs."
    )


def _kept(evidence: Evidence) -> str:
    configs = [
        f"{arm.role}: {sentences.config(arm.tuning.config)}" for arm in evidence.arms if arm.tuning.config
    ]
    return f" ({'; '.join(configs)})" if configs else ""


def _test(evidence: Evidence) -> str:
    test, looks = evidence.test, evidence.protocol.looks
    level = "two-sided at the 5% level"
    if len(looks) > 1:
        level += f", which we spread over looks at {listed(list(map(str, looks)))} seeds"
    sentences = [f"We used {_TESTS[test.test]}, {level}."]
    if evidence.task.scored_on == "validation":
        sentences.append("There were no test scores, so we compared validation scores.")
    if test.ci95:
        sentences.append("The 95% intervals invert that test.")
        if evidence.task.source != "track":
            sentences.append("They cover the choice of seeds, not of the test set.")
    if test.equivalence:
        margin = f"{100 * test.equivalence['margin']:g}% of the baseline's mean"
        sentences.append(f"The margin for equivalence and non-inferiority was {margin}.")
    return " ".join(sentences)
