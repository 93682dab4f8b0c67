"""Campaigns as a research loop: edits, promotions, several workers, and endings."""

import contextlib
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
import toy
import waiting

import jbench
from jbench._campaign import portable, promotions, workers
from jbench._campaign.jobs import Job
from jbench._cli.main import main
from jbench._plan.seeds import choose_seeds
from jbench._support import machine

WEAK, RELEASED = f"{toy.__file__}:weak_track", Path(toy.__file__).with_name("released") / "f6072fc/campaign"
RELU = "import jax\ndef idea(base):\n    return base.swap(activation=jax.nn.relu)\n"


@pytest.mark.slow
def test_ideas_in_two_folders_keep_their_own_helpers(tmp_path):
    for name, activation in (("a", "lambda h: h"), ("b", "jax.nn.relu")):
        (tmp_path / name / "lib").mkdir(parents=True)
        (tmp_path / name / "lib/acts.py").write_text(f"import jax\nact = {activation}")
        source = "def idea(base):\n    from lib.acts import act\n    return base.swap(activation=act)"
        (tmp_path / name / "idea.py").write_text(source)
    board = jbench.campaign([tmp_path / "a", tmp_path / "b"], WEAK, out=tmp_path / "out", workers=1)
    assert [(row["idea"], row["confirmed"]) for row in board.to_records()] == [
        ("b.idea.idea", True),
        ("a.idea.idea", False),
    ]


@pytest.mark.slow
def test_an_idea_edited_after_its_screening_is_screened_again(tmp_path):
    edit = "import pathlib\npathlib.Path(__file__).write_text('def idea(base):\\n    return base')\n"
    (tmp_path / "idea.py").write_text(edit + RELU)
    [row] = jbench.campaign(tmp_path / "idea.py", WEAK, out=tmp_path / "out").to_records()
    assert (row["status"], row["confirmation_report"]) == ("no significant win", None)
    assert "no_change" in row["warnings"].split()


@pytest.mark.slow
def test_later_ideas_build_on_a_promoted_win(tmp_path):
    file, out, options = tmp_path / "idea.py", tmp_path / "out", {"baseline": None, "promote": True}
    file.write_text(RELU)
    first = jbench.campaign(file, WEAK, out=out, challenge=True, **options)
    assert (first.to_records()[0]["robust"], [p["idea"] for p in first.promotions]) == (True, ["idea"])

    file.write_text("import optax\ndef decay(base):\n    return base.replace(schedule=lambda t: 1 - t)\n")
    ideas = {"again": toy.nonlinear, "smaller": lambda base: base.swap(width=1), "decay": file}
    second = jbench.campaign(ideas, WEAK, out=out, **options)
    statuses = {row["idea"]: (row["status"], row["warnings"]) for row in second.to_records()}
    assert (statuses["again"], statuses["smaller"][0]) == (("no significant win", "no_change"), "worse")
    promoted = second.results[0].to_records()[0]
    assert promoted["score"] == toy.scores(toy.nonlinear, toy.weak_track, grid={"lr": promoted["lr"]})[0, 0]

    reports = [toy.bench(jbench.load(path)) for path in out.glob("promotions/*/[et]*.json")]
    seeds = [seed for report in reports for seed in report["stage2_protocol"]["paired_seeds"]]
    assert len(set(seeds)) == len(seeds) >= 48
    assert min(seeds) > 4_000_000  # above every other round's
    assert second.promotions[-1]["total_ci_high_pct"] < -50
    assert "The baseline on weak_track is now idea" in str(second)


@pytest.mark.slow
def test_a_promotion_that_is_cut_off_is_finished_by_the_next_campaign(tmp_path, monkeypatch):
    def cut_off(*arguments):
        raise KeyboardInterrupt

    def run():
        return jbench.campaign([toy.nonlinear], toy.weak_track, out=tmp_path, promote=True, workers=1)

    with monkeypatch.context() as patch:
        patch.setattr(promotions.Attempt, "decided", cut_off)
        with pytest.raises(KeyboardInterrupt):
            run()
    [begun] = promotions.Promotions(tmp_path).attempts()
    assert (begun.promoted, jbench.Campaign(tmp_path).promotions) == (None, [])
    assert [promotion["idea"] for promotion in run().promotions] == ["nonlinear"]
    [finished] = promotions.Promotions(tmp_path).attempts()
    assert (finished.path, finished.level) == (begun.path, begun.level)


def test_each_failed_promotion_raises_the_bar_and_spends_its_seeds(tmp_path):
    record, idea = promotions.Promotions(tmp_path), portable.Portable("a", "ot_pairing")
    first = record.begin(idea, "track", "code")
    assert record.begin(idea, "track", "code") == first  # it was cut off, and goes on
    first.decided(None, None)
    assert record.begin(idea, "track", "code") is None
    second = record.begin(idea, "track", "other code")
    assert (first.level, second.level) == (0.05, pytest.approx(0.05 / 3))
    assert sum(map(promotions.level, range(10_000))) / 2 <= 0.05
    assert not set(first.seeds(choose_seeds(8), "earned").test) & set(
        second.seeds(choose_seeds(8), "earned").test
    )


@pytest.mark.slow
def test_a_baseline_and_a_grid(tmp_path):
    options = {"baseline": toy.linear, "grid": {"strength": [0.0, 0.1]}, "steps": 20, "seeds": 4}
    [result] = jbench.campaign([toy.penalty], toy.track, out=tmp_path, **options).results
    assert result.comparison == jbench.compare(toy.penalty, toy.track, **options).comparison


@pytest.mark.slow
def test_a_folder_of_the_first_release_is_resumed_even_with_its_index_cut_short(tmp_path):
    out = shutil.copytree(RELEASED, tmp_path / "out")
    (out / "campaign.json").write_text((out / "campaign.json").read_text()[:30])
    with pytest.raises(jbench.InputError, match="cut short"):
        jbench.Campaign(out)
    board = jbench.campaign({"relu": toy.nonlinear, "same": toy.identity}, toy.weak_track, out=out)
    assert [row["status"] for row in board.to_records()] == ["confirmed win", "no significant win"]
    assert sorted(os.listdir(out / "reports")) == sorted(os.listdir(RELEASED / "reports"))


@pytest.mark.slow
def test_exit_codes(tmp_path, capfd):
    (tmp_path / "a.py").write_text("import sys\ndef idea(base):\n    sys.exit(0)")
    command = ["campaign", str(tmp_path / "a.py"), "--out", str(tmp_path / "out"), "--json", "--tracks"]
    assert main([*command, WEAK + "s"]) == 2
    assert "Did you mean 'weak_track'" in json.loads(capfd.readouterr().out)["error"]["message"]
    assert not (tmp_path / "out").exists()
    assert main([*command, WEAK]) == 1
    assert json.loads(capfd.readouterr().out)["comparisons"][0]["error"]["line"] == 3


STUCK = """
import ctypes, os, pathlib, subprocess
def idea(base):
    child = subprocess.Popen(["tail", "-f", os.devnull], start_new_session=True)
    pathlib.Path("pids").write_text(f"{os.getpid()} {child.pid}")
    ctypes.PyDLL(None).pause()  # it keeps the interpreter's lock
"""


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize(("ending", "code"), [(signal.SIGTERM, 143), (9, -9)])
def test_nothing_outlives_a_campaign(ending, code, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK)
    (temporary := tmp_path / "t").mkdir()
    command = [
        sys.executable,
        *["-m", "jbench", "campaign", "stuck.py", "--tracks", "tabular", "--out", "out", "--no-cache"],
    ]
    os.mkfifo(tmp_path / "pids")
    with subprocess.Popen(command, cwd=tmp_path, env=toy.environment(TMPDIR=str(temporary))) as parent:
        family = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split()]
        family += psutil.Process(parent.pid).children()  # with the one that cleans up
        assert list(temporary.glob("jbench-*"))
        parent.send_signal(ending)
    assert parent.returncode == code
    assert waiting.have_ended(family)
    assert not list(temporary.glob("jbench-*"))


@pytest.mark.slow
def test_a_job_that_is_crowded_out_of_memory_runs_again_alone(tmp_path, monkeypatch):
    def large(base):
        """The first of its workers waits to be stopped for its size."""
        with contextlib.suppress(FileExistsError):
            (tmp_path / "first").touch(exist_ok=False)
            _held = b"x" * 7 * 2**28
            threading.Event().wait()
        raise jbench.NotApplicable("it ran")

    monkeypatch.setattr(machine, "host_memory", lambda: int(2.25 * 2**30))
    board = jbench.campaign(
        {"a": large, "b": large}, toy.track, out=tmp_path / "out", workers=2, memory="8GB"
    )
    assert [setback.reason for setback in board.skipped] == ["it ran"] * 2


def test_workers_are_sized_by_cores_memory_and_cards(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    monkeypatch.setattr(machine, "host_memory", lambda: 20 * 2**30)
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert workers.worker_environments(None, None) == [{"PJRT_NPROC": "4"}] * 8
    assert len(workers.worker_environments(None, 6 * 2**30)) == 2
    monkeypatch.setattr(machine, "gpus", lambda: ["3", "5"])
    assert workers.worker_environments(None, None) == [{"CUDA_VISIBLE_DEVICES": card} for card in "35"]


def test_a_job_holds_no_path_object_that_another_system_could_not_read(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/acts.py").write_text("")
    (tmp_path / "a.py").write_text("import lib.acts\n" + RELU)
    idea = portable.pack_ideas(tmp_path / "a.py")[0].portable({})
    assert (idea.file, sorted(idea.sources)) == ("a.py", ["a.py", "lib/acts.py"])
    assert b"pathlib" not in pickle.dumps(Job(idea, portable.pack_tracks(WEAK)[0], choose_seeds(8), {}, 1))


@pytest.mark.slow
def test_a_leaderboard_that_cannot_be_replaced_costs_no_result(tmp_path, capfd):
    (tmp_path / "leaderboard.csv").mkdir()
    assert len(jbench.campaign(["ot_pairing"], toy.track, out=tmp_path).skipped) == 1
    assert "Cannot write" in capfd.readouterr().err
    assert (tmp_path / "leaderboard.md").exists()
