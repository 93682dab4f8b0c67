"""Keeping or discarding an edit, in real repositories. Their script is a formula."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import waiting

import jbench
from jbench._cli.main import main
from jbench._plan import edits

PYTHON = [sys.executable, "-S"]
COMMAND = [*PYTHON, "train.py", "{seed}"]
TRAIN = """import sys
from settings import LEVEL, OFFSET
seed = int(sys.argv[1])
loss = LEVEL * (1 + (seed + OFFSET) * 0.618034 % 1 / 100)
{more}
print({{"val": loss, "test": 1.1 * loss}})
"""


def git(*words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@b", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *identity, *words], text=True).strip()


def commit():
    git("add", "--all")
    git("commit", "--quiet", "--message", "a step")
    return git("rev-parse", "HEAD")


def set_level(level, offset=0, file="settings.py"):
    Path(file).write_text(f"LEVEL, OFFSET = {level}, {offset}\n")


def set_training(more=""):
    Path("train.py").write_text(TRAIN.format(more=more))


def judge(command=COMMAND, **options):
    return jbench.judge(jbench.Script(command), **options)


def bench(result):
    return result.to_dict()["bench_report"]


def runs_made(result):
    return bench(result)["script_runs"]["made"]


def seeds(result):
    return set(bench(result)["stage2_protocol"]["paired_seeds"])


def all_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def first_commit(project, monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    git("init", "--quiet")
    project.write(".gitignore", "__pycache__/\ndata/\n")
    set_training()
    set_level(2)
    return commit()


def test_a_night_of_edits(first_commit, tmp_path, monkeypatch):
    monkeypatch.setenv("JBENCH_HISTORY", str(tmp_path / "history"))
    set_level(1.5)
    first = judge(name="wider")
    edit = bench(first)["edit"]
    assert (first.keep, runs_made(first), edit["against"], edit["head"]) == (True, 16, *[first_commit] * 2)
    assert first.comparison.delta_rel_pct == pytest.approx(-25)
    assert "-LEVEL, OFFSET = 2, 0\n+LEVEL, OFFSET = 1.5, 0\n" in edit["diff"]
    commit()

    set_training("# a comment")
    comment = judge()
    assert (comment.keep, runs_made(comment), comment.warnings) == (False, 3, [])
    assert "exactly the baseline's scores" in str(comment)

    set_level(1)
    second = judge()
    assert (second.keep, runs_made(second), len(seeds(first) | seeds(second) | seeds(comment))) == (
        True,
        14,
        12,
    )
    listed = [(entry.idea.partition(" against")[0], entry.verdict) for entry in jbench.history()]
    assert listed == [
        ("edit of settings.py, train.py", "keep"),
        ("edit of train.py", "discard"),
        ("wider", "keep"),
    ]
    assert (jbench.history("last").keep, str(jbench.history("last"))) == (True, str(second))
    assert jbench.audit(jbench.history()[0].path).trusted


def test_an_edit_that_is_only_lucky_on_the_screening_seeds_is_discarded():
    set_training("loss *= 0.5 if seed < 3 else 1.01")
    result = judge()
    assert (result.keep, runs_made(result), result.comparison.idea_wins) == (False, 10, 0)


@pytest.mark.parametrize(("gains", "keep"), [((2, 2, 2, 2, 1), True), ((4, 3, 3, 1, 0.1), False)])
def test_a_confirmation_needs_more_than_the_usual_significance(gains, keep):
    set_training(f"loss -= {gains}[seed % 5] / 10")
    result = judge()
    assert (result.verdict, result.keep) == ("idea better (significant)", keep)


def test_a_hard_coded_lucky_seed_is_discarded():
    set_training("loss = 1.987654")
    result = judge()
    assert (result.keep, result.trusted) == (False, False)
    assert "ignore seed" in bench(result)["edit"]["reason"]


def test_asking_again_meets_the_same_seeds_but_no_stale_run(monkeypatch):
    """The variable changes only the last confirming seeds, where no check of stored runs looks."""
    set_training("import os\nloss *= 0.5 if seed % 5 < 3 else float(os.environ['FACTOR'])")
    monkeypatch.setenv("FACTOR", "0.5")
    first = judge()
    monkeypatch.setenv("FACTOR", "2")
    again = judge()
    assert (first.keep, again.keep, seeds(again)) == (True, False, seeds(first))


def test_no_two_edits_share_a_confirming_seed():
    used = [seed for edit in range(500) for seed in edits.confirming_seeds(str(edit)).test]
    assert len(set(used)) == 2500
    assert min(used) > 2 and max(used) < 2**31


@pytest.mark.parametrize(("level", "keep"), [(2, True), (2.01, True), (2.1, False)])
def test_a_margin_keeps_what_is_no_worse(level, keep):
    set_level(level, offset="0  # simpler")
    assert judge(margin=0.01).keep is keep


def test_with_lr_an_edit_that_only_rescales_it_is_discarded():
    curve = "import math\nloss *= 1 + math.log({} * float(sys.argv[2]) / 0.048) ** 2"
    set_training(curve.format(1))
    commit()
    set_training(curve.format(16))
    assert judge([*COMMAND, "0.003"]).keep
    assert not judge([*COMMAND, "{lr}"]).keep


def test_a_crash_is_discarded_with_its_error(tmp_path, capfd):
    set_training("def (")
    saved = [word for ending in ("json", "html") for word in ("--out", str(tmp_path / f"r.{ending}"))]
    assert main(["judge", "--json", *saved, "--", *COMMAND]) == 1
    found = json.loads(capfd.readouterr().out)
    assert (found["keep"], found["reason"]) == (False, "The edit failed: SyntaxError: invalid syntax")
    assert 'File "train.py", line 5' in found["failure"]
    assert 'File "train.py", line 5' in str(jbench.load(tmp_path / "r.json"))


def test_a_baseline_that_crashes_too_is_an_error(capfd):
    set_level(1)
    assert main(["judge", "--workers", "2", "--", *PYTHON, "tarin.py", "{seed}"]) == 2
    assert "The baseline's run with seed=" in capfd.readouterr().err


def test_the_command_line_gives_one_object(capfd):
    set_level(3)
    flags = ["--pattern", r"val='val': ([^,]+)", "--metric", "reward", "--direction", "higher", "--json"]
    assert main(["judge", "--against", "HEAD", *flags, "--", *COMMAND]) == 0
    found = json.loads(capfd.readouterr().out)
    fifty = pytest.approx(50)
    assert found["effect"] == {"metric": "reward", "change": fifty, "ci95": [fifty, fifty], "unit": "%"}
    assert (found["keep"], found["runs"]) == (True, {"made": 16, "reused": 0})
    [warning] = found["warnings"]
    assert (warning["code"], warning["message"][:32]) == ("no_test_score", "The script reports no test score")


@pytest.mark.parametrize(
    ("folder", "flags", "message"),
    [
        ("..", [], "no Git repository"),
        (".", ["--against", "mian"], "no commit 'mian'"),
        (".", [], "no change to judge"),
    ],
)
def test_nothing_runs_without_two_versions(folder, flags, message, project, monkeypatch, tmp_path, capfd):
    project.write("data/ignored", "")
    monkeypatch.chdir(folder)
    assert main(["judge", *flags, "--", "touch", str(tmp_path / "ran-{seed}")]) == 2
    assert message in capfd.readouterr().err
    assert not list(tmp_path.glob("ran-*"))


def test_only_judge_takes_a_command_without_lr_and_it_takes_no_function():
    with pytest.raises(jbench.InputError, match="ignores lr"):
        jbench.compare({}, jbench.Script(COMMAND))
    with pytest.raises(jbench.InputError, match="with a command"):
        judge(lambda seed, lr: {})


def test_the_edit_is_all_that_is_uncommitted_as_it_was_at_the_call(project, monkeypatch):
    """Its first run spoils the working tree, as a user does who goes on editing."""
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
    project.write("__pycache__/settings.cpython-38.pyc", "")
    project.write("data/scale", "1")
    asks_git = "import os\nassert not os.system('git rev-parse HEAD')"
    set_training(f"loss *= float(open('data/scale').read())\n{asks_git}")
    commit()
    set_level(1)
    git("add", "settings.py")
    project.write("new.py", f"open({os.path.abspath('settings.py')!r}, 'w').write('1 / 0')")
    set_training("import new\nloss *= float(open('data/scale').read())")
    assert judge().keep
    assert Path("settings.py").read_text() == "1 / 0"
    assert os.listdir("__pycache__") == ["settings.cpython-38.pyc"]


def test_new_ignored_data_makes_stored_runs_stale(project):
    project.write("data/scale", "1")
    set_training("loss *= float(open('data/scale').read())")
    commit()
    set_level(3)
    judge()
    project.write("data/scale", "2")
    assert bench(judge())["script_runs"]["not_reused"] == {"data/scale changed": 4}


def test_from_a_subfolder_and_by_absolute_paths(project, monkeypatch):
    project.write("runs/README", "")
    commit()
    set_level(3)
    train = os.path.abspath("train.py")
    monkeypatch.chdir("runs")
    for path in ("../train.py", train):
        assert judge([*PYTHON, path, "{seed}"]).comparison.delta_rel_pct == pytest.approx(50)


def test_an_editable_package_comes_from_the_snapshot_or_is_refused(project, monkeypatch, tmp_path):
    """The site folder is what an editable install leaves in another environment."""
    Path("src").mkdir()
    git("mv", "settings.py", "src")
    project.write(tmp_path / "site/project.pth", os.path.abspath("src"))
    project.write(
        "train.py", f"import site\nsite.addsitedir({str(tmp_path / 'site')!r})\n{TRAIN.format(more='')}"
    )
    commit()
    set_level(3, file="src/settings.py")
    with pytest.raises(jbench.InputError, match=r"read src/settings\.py from the working tree.*PYTHONPATH"):
        judge()
    monkeypatch.setenv("PYTHONPATH", os.path.abspath("src"))
    assert judge().comparison.delta_rel_pct == pytest.approx(50)


def test_a_submodule_is_shared_unless_it_is_edited(tmp_path):
    git("clone", "--quiet", ".", tmp_path / "library")
    git("submodule", "--quiet", "add", tmp_path / "library", "library")
    set_training("import library.settings")
    commit()
    set_level(3)
    assert judge().comparison.delta_rel_pct == pytest.approx(50)
    set_level(1, file="library/settings.py")
    with pytest.raises(jbench.InputError, match="share the submodule library"):
        judge()


@pytest.fixture
def work_in_progress(project):
    """A stash, a split index, a hook, and files that are staged, changed and new."""
    set_level(5)
    git("stash", "--quiet")
    git("config", "core.splitIndex", "true")
    set_level(4)
    git("add", "settings.py")
    set_level(3)
    project.write("new.py", "")
    project.write(".git/hooks/post-index-change", "#!/bin/sh\ntouch hooked")
    os.chmod(".git/hooks/post-index-change", 0o755)


def test_the_repository_stays_as_it_was_even_inside_a_git_hook(work_in_progress, monkeypatch):
    monkeypatch.setenv("GIT_DIR", os.path.abspath(".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", os.path.abspath(".git/index"))
    before = all_files()
    assert judge().comparison.delta_rel_pct == pytest.approx(50)
    assert all_files() == before


@pytest.mark.slow
def test_a_kill_leaves_nothing_behind(work_in_progress, tmp_path):
    os.mkfifo(pipe := tmp_path / "pid")
    (temporary := tmp_path / "temporary").mkdir()
    set_training(f"import os, signal\nprint(os.getpid(), file=open({str(pipe)!r}, 'w'))\nsignal.pause()")
    before, environment = all_files(), os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(
        [sys.executable, "-m", "jbench", "judge", "--", *COMMAND], env=environment
    ) as caller:
        family = [psutil.Process(int(pipe.read_text())), *psutil.Process(caller.pid).children()]
        assert list(temporary.glob("*/edit/new.py"))
        caller.kill()
    assert waiting.have_ended(family)
    assert (all_files(), list(temporary.iterdir())) == (before, [])
