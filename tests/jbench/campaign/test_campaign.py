import csv
import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import toy
import waiting

import jbench
from jbench._campaign import portable, second_round
from jbench._plan.seeds import choose_seeds

TRACK = f"{toy.__file__}:weak_track"
IDEAS = """
import toy
from helper import STRENGTH

def relu(base):
    return toy.nonlinear(base)

def shrink(base):
    return toy.penalty(base, STRENGTH)

def same(base):
    return base
"""
FAULTS = {
    "raises": ("1 / 0", "the idea's function: ZeroDivisionError"),
    "crashes": ("os.kill(os.getpid(), 9)", "killed by signal 9"),
    "exits": ("os._exit(3)", "exit code 3"),
    "swells": (
        "held = [b'x' * 2**27 for _ in range(14)]; threading.Event().wait()",
        "memory limit of 1.5 GB",
    ),
    "unparsable": ("(", "SyntaxError"),
}


def write_ideas(folder, strength=0.1):
    folder.mkdir(exist_ok=True)
    (folder / "ideas.py").write_text(IDEAS)
    (folder / "helper.py").write_text(f"STRENGTH = {strength}\n")
    return folder


def scores(board):
    return {toy.bench(result)["idea"]["name"]: result.to_records() for result in board.results}


def stamps(out):
    return {
        path.relative_to(out).as_posix().split("--")[0]: path.stat().st_mtime_ns
        for path in out.glob("*/*.json")
    }


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("campaign")
    return home, jbench.campaign(
        [write_ideas(home / "ideas"), "ot_pairing"], [TRACK], out=home / "out", cache=False, workers=2
    )


@pytest.mark.xdist_group("finished")
def test_a_win_is_earned_twice_and_the_baseline_trains_once(finished):
    home, board = finished
    statuses = [(row["idea"], row["status"]) for row in board.to_records()]
    assert statuses[0] == ("relu", "confirmed win")
    assert (len(board.results), board.failures, board.skipped[0].idea) == (3, [], "ot_pairing")
    direct = jbench.compare(toy.nonlinear, toy.weak_track)
    assert board.results[0].comparison == direct.comparison
    assert [r["score"] for r in board.results[0].to_records()] == [r["score"] for r in direct.to_records()]
    assert board.results[2].comparison.per_seed_diffs == [0] * 8
    arms = [toy.bench(result) for result in board.results]
    tried = sum(len(own["lr"]) for own in arms[0]["baseline"]["per_seed_sweep"])
    assert sum(arm["timings"]["baseline"]["runs_trained"] for arm in arms) == tried
    second = toy.bench(jbench.load(home / "out" / board.to_records()[0]["confirmation_report"]))[
        "stage2_protocol"
    ]
    assert len(set(second["paired_seeds"]) - set(arms[0]["stage2_protocol"]["paired_seeds"])) == 24


@pytest.mark.xdist_group("finished")
def test_the_leaderboard(finished):
    home, board = finished
    out = home / "out"
    links = re.findall(r'href="([^"]+)"', (out / "leaderboard.html").read_text())
    assert len(links) == 4
    assert all((out / link).is_file() for link in links)
    with (out / "leaderboard.csv").open() as file:
        assert [row["idea"] for row in csv.DictReader(file)] == [row["idea"] for row in board.to_records()]
    assert jbench.Campaign(out).to_records() == board.to_records()
    assert "confirmed win" in str(board)
    assert "| relu | weak_track | confirmed win |" in (out / "leaderboard.md").read_text()
    assert r"relu & weak\_track & confirmed win" in (out / "leaderboard.tex").read_text()
    assert 'class="forest' in board._repr_html_()
    assert len(jbench.audit(out).reports) == 3
    earlier = out / "confirmations" / "an-earlier-candidate.json"
    earlier.write_text("{}")
    assert jbench.Campaign(out).to_records()[0]["holm_p"] > board.to_records()[0]["holm_p"]
    earlier.unlink()


@pytest.mark.xdist_group("finished")
@pytest.mark.slow
def test_killed_campaigns_resume_and_only_changes_are_redone(finished, tmp_path, empty_cache):
    out, ideas = tmp_path / "out", write_ideas(tmp_path / "ideas")
    command = [sys.executable, "-m", "jbench", "campaign", ideas, "--tracks", TRACK, "--out", out]
    for n_reports in (0, 1, 3):
        with subprocess.Popen(command, env=toy.environment()) as process:
            assert waiting.eventually(
                lambda n=n_reports: len(list(out.glob("reports/*.json"))) >= n and out.exists()
            )
            process.kill()
    assert all(json.loads(path.read_text()) for path in out.rglob("*.json"))
    both = [subprocess.Popen(command, env=toy.environment(), stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait(200) for process in both] == [0, 0]
    assert scores(jbench.Campaign(out)) == scores(finished[1])
    assert jbench.Campaign(out).to_records()[0]["holm_p"] == finished[1].to_records()[0]["holm_p"]
    assert all(jbench.load(path) for path in out.glob("*/*.json"))
    assert not list(out.rglob("*.tmp"))

    before = stamps(out)
    jbench.campaign(write_ideas(ideas, strength=0.2), TRACK, out=out)
    changed = [name for name, stamp in stamps(out).items() if stamp != before.get(name)]
    assert sorted(changed) == ["earlier/shrink", "reports/shrink"]


@pytest.mark.slow
def test_failures_are_recorded_and_the_rest_go_on(tmp_path):
    for name, (code, _) in FAULTS.items():
        (tmp_path / f"{name}.py").write_text(f"import os, threading\ndef {name}(base):\n    {code}\n")
    files = {name: tmp_path / f"{name}.py" for name in FAULTS}
    board = jbench.campaign(
        {**files, "<b>last</b>": lambda base: base}, toy.track, out=tmp_path / "out", memory="1.5GB"
    )
    assert [FAULTS[failure.idea][1] in failure.reason for failure in board.failures] == [True] * 5
    assert "1 / 0" in board.failures[0].details
    kinds = ["user_code", "crashed", "crashed", "memory", "input"]
    assert [failure.error["kind"] for failure in board.failures] == kinds
    assert (board.failures[0].error["file"], board.failures[0].error["line"]) == (str(files["raises"]), 3)
    assert len(board.results) == 1
    assert "<b>last" not in board._repr_html_()


@pytest.mark.slow
def test_a_hang_is_cut_off(tmp_path):
    board = jbench.campaign(
        {"hangs": lambda base: threading.Event().wait()}, toy.track, out=tmp_path, timeout=0.1
    )
    assert "time limit of 0.1 s" in board.failures[0].reason


@pytest.mark.slow
def test_a_full_disk_stops_it_cleanly(tmp_path, monkeypatch):
    def full(descriptor):
        if (tmp_path / "campaign.json").exists():
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        with pytest.raises(jbench.InputError, match="No space left"):
            jbench.campaign([toy.identity], toy.track, out=tmp_path)
    assert [row["status"] for row in jbench.Campaign(tmp_path).to_records()] == ["pending"]
    assert str(jbench.Campaign(tmp_path)).startswith("UNFINISHED")
    assert len(jbench.campaign([toy.identity], toy.track, out=tmp_path).results) == 1


@pytest.mark.slow
def test_an_idea_that_always_diverges_ranks_last(tmp_path):
    ideas = {"nan": lambda base: base.replace(loss=lambda step: base.loss(step) * float("nan"))}
    board = jbench.campaign({**ideas, "linear": toy.linear, "same": toy.identity}, toy.track, out=tmp_path)
    assert [(row["idea"], row["status"], row["trusted"]) for row in board.to_records()] == [
        ("same", "no significant win", True),
        ("linear", "worse", True),
        ("nan", "worse", False),
    ]


def test_on_one_data_set_every_screened_idea_counts_in_the_second_round(tmp_path):
    folder = shutil.copytree(
        Path(toy.__file__).with_name("released") / "f6072fc/campaign", tmp_path / "campaign"
    )
    alone = jbench.Campaign(folder).to_records()[0]["holm_p"]
    for path in folder.glob("reports/*.json"):
        report = json.loads(path.read_text())
        report["bench_report"]["comparison"]["shared_rows"] = {
            "rows": 80,
            "test_rows": 10,
            "folds": [*range(8)],
        }
        path.write_text(json.dumps(report))
    assert jbench.Campaign(folder).to_records()[0]["holm_p"] == 2 * alone


def test_a_later_folder_is_left_alone(tmp_path):
    (tmp_path / "campaign.json").write_text('{"campaign_version": 2}')
    with pytest.raises(jbench.InputError, match="later version"):
        jbench.campaign(["ot_pairing"], ["tabular"], out=tmp_path)
    assert (tmp_path / "campaign.json").read_text() == '{"campaign_version": 2}'


def test_ideas_are_found_without_running_their_files(tmp_path):
    (tmp_path / "a.py").write_text(
        "raise SystemExit\ndef idea(base): ...\ndef helper(x): ...\ndef typed(r: Recipe): ..."
    )
    (tmp_path / "b.py").write_text(
        "def idea(recipe): ...\ndef _private(base): ...\ndef short(b): return b.swap(width=1)"
    )
    assert [item.label for item in portable.pack_ideas(tmp_path)] == ["a.idea", "typed", "b.idea", "short"]
    with pytest.raises(jbench.InputError, match="2 ideas are called 'lambda'"):
        portable.pack_ideas([lambda base: base, lambda base: None])


def test_holm_counts_every_candidate():
    assert second_round.confirm([0.02, 0.001, 0.0001], [True, True, False]) == [
        (0.04, True),
        (0.003, True),
        (1, False),
    ]
    assert not second_round.confirm([0.02, 0.9, 0.9], [True, False, False])[0][1]
    assert len(second_round.fresh_seeds(choose_seeds(8)).test) == 24
