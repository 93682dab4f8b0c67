import os
import re
from pathlib import Path

import made_up
import pytest
import toy

import jbench

SCRIPT = jbench.Script(made_up.train)
GELU = {"act": "gelu"}
PAGE = Path(__file__).parents[3] / "docs/how-to/trackers.md"


def test_a_scripts_runs_are_sent_with_their_curves():
    runs = []
    result = jbench.compare(GELU, SCRIPT, seeds=[3, 5], on_run=runs.append)
    assert [run["name"] for run in runs] == [
        f"train/{arm}/seed_{seed}" for arm in ("baseline", "act=gelu") for seed in (3, 5)
    ]
    for run in runs:
        expected = made_up.train(run["seed"], **run["config"])
        assert list(run["scores"].values()) == [expected["test"], expected["seconds"]]
        assert [point["value"] for point in run["logs"]] == expected["curve"]
    assert result.logs() == [
        {"arm": r["arm"], "seed": r["seed"], **point} for r in runs for point in r["logs"]
    ]
    assert "on_run" not in result.to_dict()["call"]["arguments"]


@pytest.mark.parametrize(
    ("study", "n_arms"),
    [
        (lambda **options: jbench.ablate({"../a b": GELU, "a:b": {"width": 9}}, SCRIPT, **options), 3),
        (lambda **options: jbench.suite(GELU, [SCRIPT, SCRIPT.replace(name="other")], **options), 4),
        (lambda **options: jbench.scale(GELU, SCRIPT, width=[8, 16], **options), 4),
    ],
)
def test_a_study_sends_each_run_once_under_a_safe_name(study, n_arms):
    runs = []
    study(seeds=6, on_run=runs.append)
    assert len({run["name"] for run in runs}) == len(runs) == 6 * n_arms
    assert all(re.fullmatch(r"([\w=]+/)+seed_\w+", run["name"]) for run in runs)


def test_names_are_distinct_folders_on_any_system(tmp_path):
    names = ["a b", "a_b", "A_B", "nul", "é" * 200, "é" * 201]
    ideas = {name: {"width": width, "lr": 0.01} for width, name in enumerate(names, 1)}
    runs = []
    jbench.ablate(ideas, SCRIPT, baseline={"lr": 0.01}, seeds=6, on_run=runs.append, cache=False)
    for run in runs:
        (tmp_path / run["name"].lower()).mkdir(parents=True)
    arms = [path.name for path in (tmp_path / "train").iterdir()]
    assert (len(runs), len(arms), "nul" in arms) == (42, 7, False)


def test_a_failing_tracker_warns_once_and_costs_no_result():
    with pytest.warns(UserWarning, match="on_run raised ZeroDivisionError") as warned:
        result = jbench.compare(GELU, SCRIPT, on_run=lambda run: 1 / 0)
    assert len(warned) == 1
    assert result.verdict == "idea better (significant)"


@pytest.mark.parametrize("on_run", ["wandb", lambda: None])
def test_what_cannot_take_a_record_is_refused_before_any_run(on_run):
    with pytest.raises(jbench.InputError, match="on_run must be a function of one argument"):
        jbench.compare(GELU, jbench.Script(lambda seed, lr, act="": pytest.fail("It ran.")), on_run=on_run)


@pytest.mark.slow
def test_a_campaign_sends_its_runs_and_keeps_no_history(tmp_path, monkeypatch):
    monkeypatch.setenv("JBENCH_HISTORY", str(tmp_path / "history"))
    runs, options = [], {"out": tmp_path / "night", "seeds": 2, "workers": 1}
    board = jbench.campaign({"same": toy.identity}, [f"{toy.__file__}:track"], on_run=runs.append, **options)
    assert [run["scores"]["mse"] for run in runs] == [own["score"] for own in board.results[0].to_records()]
    assert all(run["logs"] for run in runs)
    assert not (tmp_path / "history").exists()


def sent_by_the_page(library):
    """Runs that library's example on a small comparison. Gives the idea's first run."""
    [example] = [own for own in re.findall(r"```py\n(.*?)```", PAGE.read_text(), re.S) if library in own]
    runs = []

    def compare(on_run):
        jbench.compare(toy.linear, toy.track, seeds=1, epochs=3, on_run=runs.append, **toy.FIXED)
        for run in runs:  # here, where an error is no mere warning
            on_run(run)

    exec(example, {"compare": compare})
    return runs[1], [
        (point["step"], point["value"]) for point in runs[1]["logs"] if point["name"] == "grad_norm"
    ]


@pytest.mark.slow
def test_the_page_sends_runs_to_tensorboard(tmp_path, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.plugin_event_multiplexer")
    monkeypatch.chdir(tmp_path)
    run, norms = sent_by_the_page("tensorboard")
    reader = events.EventMultiplexer(tensor_size_guidance={"scalars": 0})
    reader.AddRunsFromDirectory("tensorboard").Reload()
    assert set(reader.Runs()) == {"toy/baseline/seed_0", "toy/linear/seed_0"}
    found = reader.Tensors(run["name"], "grad_norm")
    assert [(own.step, own.tensor_proto.float_val[0]) for own in found] == norms


@pytest.mark.slow
def test_the_page_sends_runs_to_mlflow(tmp_path, monkeypatch):
    settings = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_TRACKING_URI": (tmp_path / "mlruns").as_uri(),
    }
    monkeypatch.setattr(os, "environ", dict(os.environ) | settings)  # MLflow writes into it too
    mlflow = pytest.importorskip("mlflow")
    run, norms = sent_by_the_page("mlflow")
    found = {own.info.run_name: own for own in mlflow.search_runs(output_format="list")}
    assert set(found) == {"toy/baseline/seed_0", "toy/linear/seed_0"}
    stored = found[run["name"]]
    assert (stored.data.params["lr"], stored.data.metrics["test/mse"]) == ("0.03", run["scores"]["mse"])
    history = mlflow.MlflowClient().get_metric_history(stored.info.run_id, "grad_norm")
    assert [(own.step, own.value) for own in history] == norms
