"""Training that jbench does not own: a function, a command, or a table of finished runs."""

import json
import math
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import made_up
import numpy as np
import pytest
import toy
from made_up import train
from toy import bench, codes

import jbench
from jbench import InputError, Script, UserCodeError

BETTER, GELU = "idea better (significant)", {"act": "gelu"}
COMMAND = [sys.executable, "-S", made_up.__file__, "{seed}", "{lr}", "{act}"]


def scores(result):
    return [record["score"] for record in result.to_records()]


@pytest.fixture(scope="module")
def in_process():
    return jbench.compare(GELU, Script(train), cache=False)


def test_a_function_is_tuned_for_each_seed_and_judged(in_process, tmp_path):
    assert (in_process.verdict, in_process.trusted) == (BETTER, True)
    chosen = np.array([config["lr"] for config in bench(in_process)["idea"]["per_seed_cfg"]])
    assert np.abs(np.log(chosen / made_up.BEST_LR)).max() < math.log(3)
    assert "covers other seeds, not another test set" in str(in_process)
    assert not any(word in str(in_process) + in_process.methods for word in ("steps", "FLOP", "parameters"))
    assert [entry["name"] for entry in bench(in_process)["secondary_metrics"]] == ["seconds"]
    for ending in ("json", "html", "tex", "md", "csv", "png"):
        in_process.save(tmp_path / f"r.{ending}")
    assert jbench.audit(tmp_path / "r.json").warnings == in_process.warnings == []


def test_studies_grids_and_margins():
    script = Script(train)
    assert jbench.ablate({"gelu": GELU, "same": {"width": 256}}, script).helps == ["gelu"]
    assert jbench.scale(GELU, script, width=[128, 512]).helps == ["width=128", "width=512"]
    wide = jbench.compare({}, script, grid={"width": [64, 1024]}, seeds="auto")
    assert (bench(wide)["idea"]["best_cfg"]["width"], "unequal_tuning" in codes(wide)) == (1024, True)
    assert jbench.compare({"width": 255}, script, margin=0.05).comparison.equivalent
    assert "grid_edge" in codes(
        jbench.compare(GELU, script, grid={"lr": [0.01]}, baseline_grid={"lr": [0.01]})
    )


def test_jax_is_not_imported(tmp_path):
    code = """
import sys, jbench, made_up
script = jbench.Script(made_up.train)
jbench.check({"act": "gelu"}, script)
jbench.compare({"act": "gelu"}, script).save("r.json")
print(jbench.ablate({"a": {"act": "gelu"}, "b": {"width": 9}}, script), jbench.audit("r.json"))
jbench.from_runs({"method": ["a", "b"], "seed": [0, 0], "test": [1, 2]}, baseline="a", direction="lower")
assert "jax" not in sys.modules
"""
    toy.python("-c", code, cwd=tmp_path)


def test_runs_are_stored_and_found_by_their_source(tmp_path, empty_cache):
    def runs(offset, idea, **options):
        def logged(seed, lr, act="relu"):
            with open(tmp_path / "log", "a") as log:
                log.write(act[0])
            return train(seed + offset, lr, act)

        (tmp_path / "log").write_text("")
        expected = jbench.check(idea, Script(logged, **options)).runs
        jbench.compare(idea, Script(logged, **options))
        return expected, set((tmp_path / "log").read_text())

    assert runs(0, GELU) == (48, {"r", "g"})
    assert runs(0, GELU)[1] == set()
    assert runs(0, {"act": "silu"})[1] == {"s"}
    assert runs(1, GELU)[1] == runs(0, GELU, version=2)[1] == {"r", "g"}


@pytest.mark.slow
def test_a_killed_comparison_repeats_no_finished_run(in_process, tmp_path, empty_cache):
    log, call = tmp_path / "log", [sys.executable, "-m", "jbench", "compare", "act=gelu"]
    call += [" ".join(COMMAND), "--default", "act=relu", "--direction", "lower", "--json"]
    environment = toy.environment(MADE_UP_LOG=str(log))
    with subprocess.Popen(call, env=environment, stdout=subprocess.DEVNULL) as process:
        while not log.exists() or len(log.read_text().splitlines()) < 20:
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    report = json.loads(subprocess.run(call, env=environment, capture_output=True, check=True).stdout)
    started = log.read_text().splitlines()
    assert len(started) - len(set(started)) <= 1  # the one that was under way
    assert report["bench_report"]["comparison"] == bench(in_process)["comparison"]


def test_a_value_stays_one_argument(tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_UP_LOG", str(tmp_path / "log"))
    act, script = "a b; $(touch x) {lr}", Script(COMMAND, defaults={"act": "relu"})
    jbench.compare({"act": act}, script, seeds=1, **toy.FIXED)
    assert act in (tmp_path / "log").read_text()


@pytest.mark.parametrize("kind", ["workers", "pool", "submitit", "ray"])
@pytest.mark.slow
def test_an_executor_gives_the_same_scores(kind, tmp_path, monkeypatch, request):
    monkeypatch.setenv("PYTHONPATH", toy.environment()["PYTHONPATH"])
    options = {"workers": 2}
    if kind == "pool":
        options = {"executor": (pool := ProcessPoolExecutor(2, get_context("spawn")))}
        request.addfinalizer(pool.shutdown)
    elif kind == "submitit":
        options = {"executor": pytest.importorskip("submitit").LocalExecutor(tmp_path)}
    elif kind == "ray":
        ray = pytest.importorskip("ray")
        ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
        request.addfinalizer(ray.shutdown)

        class RayExecutor:
            def submit(self, fn, *arguments):
                return ray.remote(fn).remote(*arguments).future()

        options = {"executor": RayExecutor()}
    small = {"seeds": 2, "cache": False, **toy.FIXED}
    expected = scores(jbench.compare(GELU, Script(train), **small))
    assert scores(jbench.compare(GELU, Script(train), **small, **options)) == expected


def test_a_crash_is_reported_and_tried_again(tmp_path, empty_cache):
    def fragile(seed, lr, act="relu"):
        if (seed, act) == (3, "gelu") and not (tmp_path / "mended").exists():
            raise MemoryError("the card is full")
        return train(seed, lr, act)

    with pytest.raises(UserCodeError, match=r"(?s)idea's run with seed=3, .*act='gelu'.*the card is full"):
        jbench.compare(GELU, Script(fragile))
    (tmp_path / "mended").touch()
    assert jbench.compare(GELU, Script(fragile)).verdict == BETTER


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('epoch 1', flush=True); import time; time.sleep(60)", r"(?s)timeout of 1 s.*epoch 1"),
        ("raise SystemExit('no such data')", r"(?s)exit code 1.*no such data"),
        ("print('done')", "no line of JSON"),
        ("print(dict(loss=1).__repr__().replace(chr(39), chr(34)))", "lacks a number under 'val'"),
    ],
)
def test_a_command_that_fails_is_not_divergence(code, message):
    with pytest.raises(UserCodeError, match=message):
        jbench.compare({}, Script([sys.executable, "-S", "-c", code, "{seed}", "{lr}"], timeout=1), seeds=1)


@pytest.mark.parametrize(
    ("code", "run"),
    [
        ("ignores_seed", lambda seed, lr, act="relu": train(0, lr, act)),
        ("ignores_lr", lambda seed, lr, act="relu": train(seed, 0.01, act)),
        (
            "test_is_validation",
            lambda seed, lr, act="relu": dict.fromkeys(("val", "test"), train(seed, lr, act)["val"]),
        ),
        (
            "diverged",
            lambda seed, lr, act="relu": train(seed, lr, act) | {"test": math.nan if seed == 2 else 1.0},
        ),
    ],
)
def test_a_script_that_undermines_the_protocol_is_noticed(code, run):
    result = jbench.compare(GELU, Script(run))
    assert (code in codes(result), result.trusted) == (True, False)


REFUSED = {
    "list of words": lambda: Script("python train.py"),
    "ignores lr": lambda: Script(lambda seed: {}),
    "lower or a higher accuracy": lambda: Script(train, metric="accuracy"),
    "Did you mean 'width'": lambda: jbench.compare({"widht": 1}, Script(train)),
    "no value for 'act'": lambda: jbench.compare(GELU, Script(COMMAND)),
    "needs a track": lambda: jbench.compare(GELU, Script(train), challenge=True),
    "steps is for a track": lambda: jbench.compare(GELU, Script(train), steps=5),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input(message):
    with pytest.raises(InputError, match=message):
        REFUSED[message]()
