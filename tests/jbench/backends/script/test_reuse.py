"""A stored run is reused only on evidence, and a comparison runs one version of the code."""

import importlib
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import made_up
import pytest
from toy import codes

import jbench
from jbench._cli.main import main

SITE = "env/site-packages"
# The top of the trainer, its body, and the file that holds the level.
CHANGES = {
    "submodule": ("import pkg.model", "level = pkg.model.LEVEL", "pkg/model.py"),
    "late import": ("", "from pkg.model import LEVEL as level", "pkg/model.py"),
    "import by name": ("import importlib", "level = importlib.import_module('lib').LEVEL", "lib.py"),
    "installed package": (f"sys.path.append('{SITE}'); import lib", "level = lib.LEVEL", f"{SITE}/lib.py"),
    "config": ("", "level = float(open('config.txt').read().split()[-1])", "config.txt"),
    "data read at import": ("DATA = open('data.txt').read()", "level = float(DATA.split()[-1])", "data.txt"),
}
READS_CONFIG = CHANGES["config"][1]
# Each execution is 0.5% above the one before, so that even a test's noise is repeatable.
NOISY = """
with open("count", "a") as count:
    level *= 1 + 0.005 * (count.tell() % 5)
    count.write(".")
"""


@pytest.mark.parametrize("way", ["function", "command"])
@pytest.mark.parametrize(("top", "body", "file"), CHANGES.values(), ids=CHANGES)
def test_the_record_alone_sees_an_edit(project, way, top, body, file):
    project.trainer(body, top)
    project.write(file, "LEVEL = 1.0")
    project.compare(project.script(way))
    assert project.runs(project.compare(project.script(way, trust_stored=True)))["made"] == 0
    project.write(file, "LEVEL = 3.0")
    result = project.compare(project.script(way, trust_stored=True))
    assert project.level(result) == 3
    [(reason, count)] = project.runs(result)["not_reused"].items()
    assert count == 4
    assert file in reason or (way, file) == ("function", "data.txt")
    assert "4 not reused" in str(result)


@pytest.mark.parametrize("way", ["module", "shell", "worker"])
def test_the_record_follows_other_ways_to_start(project, way):
    project.trainer("from pkg.model import LEVEL as level")
    for level in (1, 3):
        project.write("pkg/model.py", f"LEVEL = {level}")
        assert project.level(project.compare(project.script(way, trust_stored=True), seeds=1)) == level


@pytest.mark.parametrize("way", ["function", "command"])
@pytest.mark.parametrize("files", [1, 300])
def test_a_new_data_file_counts(project, way, files):
    project.trainer("level = sum(float(open(f'data/{name}').read()) for name in os.listdir('data'))")
    for index in range(files):
        project.write(f"data/{index}.txt", "1")
    project.compare(project.script(way))
    project.write("data/new.txt", "1")
    assert project.level(project.compare(project.script(way, trust_stored=True))) == files + 1


@pytest.mark.parametrize("way", ["function", "command", "unwatched"])
def test_a_repeat_sees_what_the_record_cannot(project, way):
    project.trainer("level += 2 * os.path.exists('switch')")
    project.compare(project.script(way))
    project.write("switch", "")
    result = project.compare(project.script(way))
    assert (project.level(result), project.runs(result)["reused"]) == (3, 0)
    assert "a repeat gave other scores" in str(result)
    assert project.runs(result)["made"] <= 4 + 1


def test_a_repeat_vouches_only_for_runs_of_its_own_series(project):
    project.trainer("level += 2 * os.path.exists('switch')")
    project.compare(project.script("function"), seeds=4)
    project.write("switch", "")
    project.compare(project.script("function"), seeds=2)
    scores = [row["score"] for row in project.compare(project.script("function"), seeds=4).to_records()]
    assert min(scores) > 2


@pytest.mark.parametrize("way", ["function", "command", "unwatched"])
def test_a_runs_own_files_keep_nothing_from_being_reused(project, way):
    project.trainer(
        "print(seed, file=open('log.txt', 'a+'))\nopen('best', 'w').write(act)\nopen('best').read()"
    )
    project.compare(project.script(way), seeds=3)
    runs = project.runs(project.compare(project.script(way), "silu", seeds=3))
    assert (runs["made"], runs["reused"], runs["not_reused"]) == (3 + 1, 2, {})


def test_a_checkpoint_that_native_code_writes_is_no_input(project):
    project.trainer("os.system(f'{sys.executable} -Sc pass; echo {seed} {act} > best')\nopen('best').read()")
    project.compare(project.script("command"))
    assert project.runs(project.compare(project.script("command")))["reused"] == 2


@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_second_idea_that_ties_repeats_few_of_the_baselines_runs(empty_cache, noise):
    calls, rng = [], random.Random(0)

    def train(seed, lr, act="relu"):
        calls.append((act, seed, lr))
        sign = (-1) ** seed * (act == "silu")  # it wins on every other seed
        scores = made_up.train(seed, lr, act)
        return {name: scores[name] + 0.05 * sign + noise * rng.random() for name in ("val", "test")}

    lrs = {"lr": [0.003, 0.01, 0.03]}
    jbench.compare({"act": "gelu"}, jbench.Script(train), grid=lrs, baseline_grid=lrs)
    first = list(calls)
    result = jbench.compare({"act": "silu"}, jbench.Script(train), grid=lrs, baseline_grid=lrs)
    assert (result.verdict, result.trusted) == ("no significant win", True)
    assert 1 <= sum(call in first for call in calls[len(first) :]) <= 2


def test_closures_of_one_name_keep_their_own_runs(project):
    def script(offset):
        return jbench.Script(lambda seed, lr, act="relu": made_up.train(seed + offset, lr, act))

    reused = [project.runs(project.compare(script(offset)))["reused"] for offset in (0, 1, 0, 1)]
    assert reused == [0, 0, 2, 2]
    assert project.runs(project.compare(script(0).replace(version=2)))["reused"] == 0


@pytest.mark.parametrize("way", ["command", "shell"])
def test_a_noisy_script_is_reused_until_it_changes_by_far_more(project, way):
    project.trainer("level += 2 * os.path.exists('switch')" + NOISY)
    project.compare(project.script(way))
    assert project.runs(project.compare(project.script(way)))["reused"] == 2
    project.write("switch", "")
    assert project.runs(project.compare(project.script(way)))["reused"] == 0


def test_clearing_the_cache_removes_only_what_jbench_wrote(project, empty_cache):
    mine = [empty_cache / "scripts" / name for name in ("train.py", "a.json", "inputs/a", "logs/old/001.log")]
    for file in mine:
        project.write(file, "mine")
    project.trainer("print(seed)")
    project.compare(project.script("function"))
    assert main(["cache", "clear"]) == 0
    assert {path for path in empty_cache.glob("scripts/**/*") if path.is_file()} == set(mine)


def test_a_damaged_store_costs_only_its_runs(project, empty_cache):
    project.trainer()
    project.compare(project.script("function"))
    for file, text in zip(empty_cache.glob("scripts/*.json"), ["", "[{}]", '{"val": 1}', "[1]"], strict=True):
        file.write_text(text)
    assert project.runs(project.compare(project.script("function")))["made"] == 4


class Editing(ThreadPoolExecutor):
    """It saves the config as the second run ends."""

    def __init__(self):
        super().__init__(1)
        self.count = 0

    def submit(self, *call):
        self.count += 1
        if self.count == 3:
            super().submit(Path("config.txt").write_text, "3.00")
        return super().submit(*call)


@pytest.mark.parametrize("way", ["function", "command", "shell"])
def test_an_edit_between_runs_stops_the_comparison(project, way):
    project.trainer(READS_CONFIG)
    project.write("config.txt", "1")
    with Editing() as executor, pytest.raises(jbench.InputError, match=r"^config\.txt changed while"):
        project.compare(project.script(way, executor=executor))
    assert project.level(project.compare(project.script(way))) == 3


@pytest.mark.parametrize("way", ["function", "command"])
def test_an_edit_during_a_run_stops_the_comparison(project, way):
    project.trainer(f"{READS_CONFIG}\nos.system('echo 3 > config.txt')")
    project.write("config.txt", "1")
    with pytest.raises(jbench.InputError, match=r"^config\.txt changed while"):
        project.compare(project.script(way))


@pytest.mark.parametrize("was_seen", [False, True])
def test_a_module_that_was_edited_after_its_import_is_not_stored_as_the_edit(project, was_seen):
    project.trainer("import lib\nlevel = lib.level()")
    project.write("lib.py", "def level(): return 1")
    script = project.script("function", trust_stored=True)
    importlib.import_module("lib")
    if was_seen:
        project.compare(script, seeds=1)
    project.write("lib.py", "def level(): return 3")
    old = project.compare(script)
    assert (project.level(old), "old_code" in codes(old), old.trusted) == (1, True, False)
    new = project.compare(project.script("function", trust_stored=True))
    assert (project.level(new), "old_code" in codes(new)) == (3, False)


EDITED = {
    "constant": "LEVEL = {}\ndef level(): return LEVEL",
    "default": "def level(value={}): return value",
    "decorated": "import functools\n@functools.cache\ndef level(): return {}",
    "method": "import abc\nclass A(abc.ABC):\n @staticmethod\n def f(): return {}\nlevel = lambda: A.f()",
}


@pytest.mark.parametrize("source", EDITED.values(), ids=EDITED)
def test_an_edit_is_seen_with_no_bytecode_on_disk(project, source):
    project.trainer("level = lib.level()", "import lib")
    project.write("lib.py", source.format(1))
    script = project.script("function")
    project.write("lib.py", source.format(3))
    assert "old_code" in codes(project.compare(script))
    assert "old_code" not in codes(project.compare(project.script("function")))


def test_a_function_that_outlived_the_reload_of_its_module_is_old_code(project):
    project.trainer("level = 1")
    script = project.script("function")
    project.trainer("level = 3")
    importlib.reload(sys.modules["trainer"])
    assert "old_code" in codes(project.compare(script))


@pytest.mark.parametrize("act", ["relu", "data.txt"], ids=["unnamed", "named by an argument"])
def test_data_that_a_function_keeps_is_an_input_of_all_its_runs(project, act):
    top = "import functools\nload = functools.cache(lambda: float(open('data.txt').read()))"
    project.trainer("level = load()", top)
    project.write("data.txt", "1")
    options = {"trust_stored": True, "defaults": {"act": act}}
    script = project.script("function", **options)
    project.compare(script)
    project.write("data.txt", "3")
    assert "old_code" in codes(project.compare(script))
    assert project.runs(project.compare(project.script("function", **options)))["reused"] == 0


def test_the_report_has_the_commit_and_the_packages(project, tmp_path):
    project.trainer(top=f"sys.path.append('{SITE}'); import lib")
    project.write(f"{SITE}/lib.py", "")
    project.write(f"{SITE}/lib-1.2.dist-info/METADATA", "")
    script = project.script("command")
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "a"]):
        subprocess.run([*git, *words], check=True, capture_output=True, env={"PATH": os.environ["PATH"]})
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    project.compare(script, seeds=1).save(tmp_path / "report.json")
    runs = project.runs(jbench.load(tmp_path / "report.json"))
    assert (runs["commit"], runs["has_changes"], runs["packages"]) == (commit, False, {"lib": "1.2"})
    project.write("run.sh", sys.executable)
    assert project.runs(project.compare(script, seeds=1))["has_changes"]
