"""A script that raises at a learning rate that the search chose, above its own, has diverged there."""

import math
from pathlib import Path

import pytest

import jbench
from jbench._backends import protocol
from jbench._backends.protocol import Trial
from jbench._backends.script.backend import ScriptBackend

LRS = [0.01, 0.1]
RAISES = "assert lr < 0.5, 'Input contains NaN'"


def searched(script, *batches, grid=None):
    """The validation scores of batches of learning rates, and the warnings after them."""
    with ScriptBackend(script, progress=False) as backend:
        arms = [backend.arm("baseline", None, grid), backend.arm("idea", {"act": "gelu"})]
        backend.prepare(arms, [])
        found = [backend.validate([Trial(arms[0], 0, {"lr": lr}) for lr in batch]) for batch in batches]
        chosen = [Trial(arm, 0, {"lr": 0.1}) for arm in arms]
        backend.test(chosen)
        warnings = backend.measure(*(protocol.Tested([trial], trial) for trial in chosen)).noticed
    diverged = [math.isnan(validation.score) for batch in found for validation in batch]
    return diverged, [warning for warning in warnings if warning.code == "raised_at_high_lr"]


@pytest.mark.parametrize(
    ("way", "batches"),
    [
        ("function", [[0.1, 1, 5]]),
        ("function", [[5, 1, 0.3]]),
        ("function", [[5], [1], [0.1]]),
        ("command", [[1, 0.1]]),
    ],
)
def test_it_has_diverged_in_any_order(project, way, batches):
    project.trainer(RAISES)
    for _ in range(2):  # the second time from stored runs
        diverged, [warning] = searched(project.script(way, lrs=LRS), *batches)
        assert diverged == [lr > 0.5 for batch in batches for lr in batch]
        assert "lr=1 or above" in warning.message and not warning.breaks_trust
        log = Path(warning.message.partition("; see ")[2].removesuffix(".")).expanduser()
        assert "Input contains NaN" in log.read_text()


def test_an_error_that_does_not_come_again_is_no_divergence(project):
    project.trainer(
        "if lr > 0.5 and not os.path.exists('once'):\n    os.mkdir('once')\n    raise MemoryError"
    )
    assert searched(project.script("function", lrs=LRS), [0.1, 1]) == ([False, False], [])


@pytest.mark.parametrize(
    ("body", "lrs", "grid"),
    [
        (RAISES, [0.01, 1], None),
        (RAISES, LRS, {"lr": [0.1, 1]}),
        ("raise OSError('no such data')", LRS, None),
        ("assert lr < 0.5\nlevel = float('nan')", LRS, None),
        ("if lr > 0.5:\n    os.kill(os.getpid(), 9)", LRS, None),
    ],
    ids=["a usual one", "a listed one", "at all of them", "none works", "killed"],
)
def test_any_other_error_stops_the_comparison(project, body, lrs, grid):
    project.trainer(body)
    with pytest.raises(jbench.UserCodeError):
        searched(project.script("command", lrs=lrs), [1], grid=grid)


def test_a_stored_error_does_not_stand_for_a_learning_rate_that_is_now_listed(project):
    project.trainer(RAISES)
    searched(project.script("function", lrs=LRS), [0.1, 1])
    with pytest.raises(jbench.UserCodeError, match="lr=1"):
        searched(project.script("function", lrs=LRS), [0.1, 1], grid={"lr": [0.1, 1]})
