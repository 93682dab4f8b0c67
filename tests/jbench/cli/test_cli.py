import json
import re

import pytest
import reports
import toy

import jbench
from jbench._cli import values
from jbench._cli.main import main

TRACK = f"{toy.__file__}:track"
LINEAR = f"{toy.__file__}:linear"


@pytest.mark.slow
def test_a_users_own_ideas_and_tracks_files(tmp_path):
    (tmp_path / "ideas.py").write_text(
        "import os, toy\nprint('noise')\nos.write(1, b'more noise')\nmine = toy.penalty\n"
    )
    (tmp_path / "tracks.py").write_text("import toy\ndef mine():\n    return toy.track\n")
    arguments = "compare ideas.py:mine tracks.py:mine --json --seeds 2,4 --epochs 3"
    arguments += " --grid lr=0.03 --grid strength=0,1e-3"
    done = toy.python("-m", "jbench", *arguments.split(), "--out", "r.json", "--out", "r.md", cwd=tmp_path)
    report = json.loads(done.stdout)
    protocol = report["bench_report"]["stage2_protocol"]
    assert (protocol["paired_seeds"], protocol["epochs"]) == ([2, 4], 3)
    assert {own["strength"] for own in protocol["idea_grid"]} == {0, 1e-3}
    assert jbench.load(tmp_path / "r.json").to_dict() == report
    assert (tmp_path / "r.md").read_text().startswith("## no significant win")
    assert done.stderr == "noise\nmore noise"


def test_help_imports_nothing_heavy():
    code = "import sys, jbench._cli.main as m; m.parser().format_help(); print('numpy' in sys.modules)"
    assert toy.python("-c", code).stdout == "False\n"


def test_a_loss_exits_0(capfd):
    assert main(["compare", LINEAR, TRACK]) == 0
    assert capfd.readouterr().out.startswith("idea worse (significant)")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", LINEAR, "dynamcs"], "Did you mean 'dynamics'"),
        (["compare", "missing.py:idea", TRACK], "Cannot read missing.py"),
        (["compare", LINEAR + "r", TRACK], "Did you mean 'linear'"),
        (["compare", LINEAR, TRACK, "--out", "no/such/folder.json"], "Cannot write"),
        (["compare", LINEAR, TRACK, "--out", "r.jsn"], "Did you mean '.json'"),
        (["compare", LINEAR, TRACK, "--grid", "{lr"], "A grid is JSON"),
        (["compare", LINEAR, TRACK, "--seeds", "many"], "--seeds takes"),
        (["compare", "ot_pairing", TRACK], "does not fit this track: needs flow-matching"),
        (["show", "missing.json"], "cannot be read"),
        (["audit", "missing.json"], "cannot be read"),
        (["campaign", "nothing", "--tracks", "tabular", "--out", "out"], "Unknown idea"),
    ],
)
def test_bad_input_exits_2(arguments, message, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    out, err = capfd.readouterr()
    assert (out, list(tmp_path.iterdir())) == ("", [])
    assert message in err
    assert "Traceback" not in err


@pytest.mark.parametrize(
    ("texts", "grid"),
    [
        (['{"lr": [0.1]}'], {"lr": [0.1]}),
        (["[{'lr': 1e-3}]"], [{"lr": 0.001}]),
        (
            ["lr=1e-3,.01 act=relu,gelu", "betas=(0.9,0.99)"],
            {"lr": [0.001, 0.01], "act": ["relu", "gelu"], "betas": [(0.9, 0.99)]},
        ),
    ],
)
def test_grids(texts, grid):
    assert values.grid(texts) == grid


@pytest.mark.slow
def test_list(capfd):
    assert main(["list"]) == 0
    out = capfd.readouterr().out
    assert all(name in out for name in jbench.all_track_names() + jbench.all_idea_names())
    assert "float32[8, 3] -> float32[2]" in out
    assert main(["list", "--json"]) == 0
    recall = json.loads(capfd.readouterr().out)["tracks"]["recall"]
    assert (recall["x"], recall["arguments"]) == ({"shape": [25, 2], "dtype": "int32"}, {"pairs": 24})
    assert (recall["parts"]["mixer"], recall["budget"]["steps"]) == ("CausalAttention", 500)
    assert recall["directions"] == {"accuracy": "higher", "cross_entropy": "lower"}


def test_show_and_audit(tmp_path, capfd):
    path = reports.write(tmp_path, reports.recorded("fft_poisson"))
    assert main(["show", str(path), "--out", str(tmp_path / "r.tex")]) == 0
    assert capfd.readouterr().out.startswith("idea better (significant): ")
    assert "\\begin{tabular}" in (tmp_path / "r.tex").read_text()
    assert main(["audit", str(path)]) == 0
    assert "NOT TRUSTED" in capfd.readouterr().out
    (tmp_path / "bad.json").write_text("{")
    assert main(["audit", str(tmp_path), "--json"]) == 2
    found = json.loads(capfd.readouterr().out)
    assert (len(found["reports"]), len(found["errors"])) == (1, 1)


def test_check_track_and_cache(empty_cache, capfd):
    assert main(["check-track", TRACK, "--no-cache"]) == 0
    assert not empty_cache.exists()
    assert main(["check-track", TRACK]) == main(["cache"]) == 0
    assert " 0 entries" not in capfd.readouterr().out
    assert main(["cache", "clear"]) == 0
    assert " 0 entries" in capfd.readouterr().out


def test_tracks_and_sizes():
    assert values.tracks(["a,b(x=1,y=2),c", "x,y.py:t"]) == ["a", "b(x=1,y=2)", "c", "x,y.py:t"]
    assert values.sizes(["width=8,16", "steps=1,2"]) == {"width": [8, 16], "steps": [1, 2]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "kind", "labels"),
    [
        (["ablate", f"flat={LINEAR}", f"{toy.__file__}:identity", TRACK], "ablation", ["flat", "identity"]),
        (["suite", LINEAR, TRACK, f"{toy.__file__}:weak_track"], "suite", ["toy", "weak"]),
        (["scale", LINEAR, TRACK, "steps=40,80"], "scale", ["steps=40", "steps=80"]),
    ],
)
def test_studies(command, kind, labels, tmp_path, capfd):
    saved = str(tmp_path / "study.json")
    assert main([*command, "--json", "--out", saved]) == 0
    found = json.loads(capfd.readouterr().out)
    assert (found["kind"], [row["label"] for row in found["rows"]]) == (kind, labels)
    assert main(["show", saved]) == main(["audit", saved]) == 0
    assert len(re.findall(f"harms +{labels[0]}", capfd.readouterr().out)) == 2
