"""How many runs go at once, and what they may not share. The GPUs are only names."""

import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import filelock
import made_up
import pytest
import waiting

import jbench
from jbench._backends.script import gpus, result_file
from jbench._backends.script.backend import ScriptBackend

CARDS, RESERVES = "CUDA_VISIBLE_DEVICES", "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.fixture(autouse=True)
def five_cards(project, monkeypatch):
    monkeypatch.setenv(CARDS, "5,3,0,1,2,-1,7")
    for name in (RESERVES, "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("options", "cards", "share"),
    [
        ({}, ["5", "3", "0", "1", "2"], False),
        ({"workers": 1}, [None], False),
        ({"gpus": 2}, ["5,3", "0,1"], False),
        ({"gpus": 4}, ["5,3,0,1"], False),
        ({"gpus": 2, "workers": 1}, ["5,3"], False),
        ({"gpus": 2, "workers": 3}, ["5,3", "0,1", "5,3"], True),
    ],
)
def test_each_workers_cards(options, cards, share):
    workers = gpus.worker_variables(jbench.Script(made_up.train, **options))
    assert [variables.get(CARDS) for variables in workers] == cards
    assert {variables.get(RESERVES) for variables in workers} == {"false" if share else None}


def test_the_users_own_share_of_memory_stays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.2")
    assert RESERVES not in gpus.worker_variables(jbench.Script(made_up.train, workers=9))[0]


@pytest.mark.parametrize("share", [0.5, 1])
def test_ray_tasks_that_share_a_card(share, monkeypatch):
    ray = mock.MagicMock()
    monkeypatch.setitem(sys.modules, "ray", ray)
    jbench.RayExecutor(num_gpus=share).submit(print)
    variables = ray.remote.call_args.kwargs.get("runtime_env", {}).get("env_vars")
    assert variables == ({RESERVES: "false"} if share < 1 else None)


def test_a_run_sees_its_cards(project):
    project.trainer(f"print(os.environ['{CARDS}'], os.environ['{RESERVES}'])")
    result = project.compare(project.script("command", gpus=4, workers=2))
    logs = Path(project.runs(result)["logs"]).expanduser().iterdir()
    assert {log.read_text().splitlines()[0] for log in logs} == {"5,3,0,1 false"}
    with pytest.raises(jbench.InputError, match="needs 8 GPUs for each run, and this process can use 5"):
        project.compare(project.script("command", gpus=8))


def test_the_backend_says_how_many_runs_go_at_once():
    def parallel_runs(**options):
        with ScriptBackend(jbench.Script(made_up.train, **options)) as backend:
            return backend.parallel_runs

    unknown = types.SimpleNamespace(submit=None)
    assert [parallel_runs(), parallel_runs(gpus=2), parallel_runs(workers=1)] == [5, 2, 1]
    assert parallel_runs(executor=ThreadPoolExecutor(16)) == 16
    assert parallel_runs(executor=unknown) < parallel_runs(executor=unknown, workers=64) == 64


@pytest.mark.parametrize("other_cache", [False, True])
def test_a_run_does_not_start_while_another_comparison_has_its_score_file(project, other_cache, monkeypatch):
    project.trainer("open('out.json', 'w').write(json.dumps({'val': 1 + seed, 'test': 2 + seed}))")
    script = project.script("command", score_file="out.json", workers=1)
    refusals, refuse = [], filelock.Timeout.__init__
    monkeypatch.setattr(filelock.Timeout, "__init__", lambda *given: refusals.append(refuse(*given)))
    with ThreadPoolExecutor(1) as pool, result_file.claimed("./out.json", Path.cwd(), Path("stop")) as file:
        if other_cache:
            monkeypatch.setenv("JBENCH_CACHE_DIR", "other")
        other = pool.submit(project.compare, script, seeds=1)
        assert waiting.eventually(lambda: refusals or other.done())
        assert not Path("out.json").exists()
        project.write("out.json", "mine")
        assert file.written() == b"mine"
    assert [row["score"] for row in other.result().to_records()] == [2, 2]
