"""Training that jbench does not own: a function, a command, or a table of finished runs."""

import math
import sys
import threading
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
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only
        # Without this file in its home, Ray asks the clouds' metadata servers where it runs.
        (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        monkeypatch.setenv("HOME", str(tmp_path))
        ray = pytest.importorskip("ray")
        ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
        request.addfinalizer(ray.shutdown)
        options = {"executor": jbench.RayExecutor(num_cpus=1)}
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
        ("raise SystemExit('no such data')", r"(?s)exit code 1.*no such data"),
        ("print('done')", "no line of JSON"),
        ("print(dict(loss=1).__repr__().replace(chr(39), chr(34)))", "with a number under 'val'"),
        (r"print('\33[2J'); raise SystemExit(1)", r"and ends:\n\\x1b\[2J$"),
    ],
)
def test_a_command_that_fails_is_not_divergence(code, message):
    with pytest.raises(UserCodeError, match=message):
        jbench.compare({}, Script([sys.executable, "-S", "-c", code, "{seed}", "{lr}"]), seeds=1, **toy.FIXED)


def test_a_run_that_never_ends_is_stopped_at_any_learning_rate():
    words = [sys.executable, "-S", "-c", "import threading; threading.Event().wait()", "{seed}", "{lr}"]
    with pytest.raises(UserCodeError, match=r"timeout of 0\.01 s"):
        jbench.compare({}, Script(words, timeout=0.01), seeds=1)


def test_a_commands_program_is_the_one_on_the_path(monkeypatch):
    """Windows would start another one for the bare word."""
    monkeypatch.setattr("shutil.which", {"jbench-test-python": sys.executable}.get)
    script = Script(["jbench-test-python", *COMMAND[1:]], defaults={"act": "relu"})
    assert (
        scores(jbench.compare(GELU, script, seeds=1, cache=False, **toy.FIXED))[0] == train(0, 0.03)["test"]
    )


def test_no_learning_rates_means_the_usual_ones():
    assert Script(train, lrs=None).lrs == Script(train).lrs


REFUSED = {
    "list of words": lambda: Script("python train.py"),
    "lrs must be positive": lambda: Script(train, lrs="0.1"),
    "defaults must be a dict": lambda: Script(train, defaults=None),
    "gpus must be a whole number": lambda: Script(train, gpus=0),
    "hands out the GPUs itself": lambda: Script(train, gpus=2, executor=jbench.RayExecutor()),
    "ignores lr": lambda: Script(lambda seed: {}),
    "lower or a higher accuracy": lambda: Script(train, metric="accuracy"),
    "lower or a higher neg_log_loss": lambda: Script(train, metric="neg_log_loss"),
    "lower or a higher error_reduction": lambda: Script(train, metric="error_reduction"),
    "lower or a higher f1": lambda: Script(train, direction="lower").replace(metric="f1"),
    "has 0 groups": lambda: Script(train, patterns={"val": "loss"}),
    "no regular expression": lambda: Script(train, patterns={"val": "("}),
    "a pattern for 'val'": lambda: Script(train, patterns={"loss": "(.*)"}),
    "no argument 'run', which score_file": lambda: Script(train, score_file="{run}.json"),
    "would all write out.json": lambda: jbench.compare(GELU, Script(train, score_file="out.json", workers=2)),
    "cannot be sent": lambda: jbench.compare({"act": threading.Lock()}, Script(train, workers=2)),
    "Did you mean 'width'": lambda: jbench.compare({"widht": 1}, Script(train)),
    "no value for 'act'": lambda: jbench.compare(GELU, Script(COMMAND)),
    "needs a track": lambda: jbench.compare(GELU, Script(train), challenge=True),
    "steps is for a track": lambda: jbench.compare(GELU, Script(train), steps=5),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input(message):
    with pytest.raises(InputError, match=message):
        REFUSED[message]()
