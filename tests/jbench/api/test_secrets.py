"""The text of a token or a password is in nothing that jbench writes or prints."""

import dataclasses
import functools
import sys
from pathlib import Path

import pytest

import jbench
from jbench._support import secrets

SECRET = "made-up.s3cret"
TRAINER = """
def train(seed, lr=0.01, level=1.0, hf_token="", options=None):
    print("starting with", hf_token, options)
    assert level > 0, hf_token
    loss = level + seed / 91 + len(hf_token)
    return {"val": loss, "test": 1.01 * loss}
"""


@dataclasses.dataclass
class Options:
    api_key: str


@pytest.fixture
def train(tmp_path, monkeypatch, empty_cache):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JBENCH_HISTORY", str(tmp_path / "history"))
    Path("fit.py").write_text(TRAINER)
    return jbench.get_idea("fit.py:train")


def written():
    return "".join(path.read_text(errors="ignore") for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "name",
    ["hf_token", "token", "api_key", "apiKey", "WANDB_API_KEY", "--db-password", "aws_secret_access_key"],
)
def test_names_of_secrets(name):
    assert secrets.is_secret(name, "text")
    assert not secrets.is_secret(name, None) and not secrets.is_secret(name, True)


@pytest.mark.parametrize(
    "name", ["tokenizer", "max_tokens", "pad_token", "eos_token", "token_mixer", "key", "label_key", "author"]
)
def test_ordinary_names(name):
    assert not secrets.is_secret(name, "text")


WAYS = {
    "default": lambda train: (jbench.Script(train, defaults={"hf_token": SECRET}), {}, {}),
    "partial": lambda train: (jbench.Script(functools.partial(train, hf_token=SECRET)), {}, {}),
    "idea": lambda train: (jbench.Script(train), {"hf_token": SECRET}, {}),
    "grid": lambda train: (jbench.Script(train), {}, {"grid": {"hf_token": [SECRET]}}),
    "nested": lambda train: (jbench.Script(train, defaults={"options": {"password": SECRET}}), {}, {}),
    "dataclass": lambda train: (jbench.Script(train, defaults={"options": Options(SECRET)}), {}, {}),
    "address": lambda train: (jbench.Script(train), {"options": f"postgres://me:{SECRET}@db/runs"}, {}),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_secret_reaches_the_script_and_nothing_else(way, train):
    script, idea, options = WAYS[way](train)
    runs = []
    result = jbench.compare({"level": 0.5, **idea}, script, tuned=True, on_run=runs.append, **options)
    for ending in ("json", "md", "csv", "tex"):
        result.save(f"report.{ending}")
    with pytest.raises(jbench.UserCodeError) as failed:
        jbench.compare({"level": 0, **idea}, script, tuned=True, **options)
    assert SECRET not in f"{written()} {result} {result.methods} {runs} {script} {failed.value}"
    assert "starting with" in str(failed.value)
    assert (runs[-1]["scores"]["loss"] > len(SECRET)) == (way in ("default", "partial", "idea", "grid"))


@pytest.mark.parametrize("words", [["--api-key", SECRET], [f"--api-key={SECRET}"]])
def test_a_secret_among_a_commands_words(words, train):
    program = "from sys import argv; print(argv); exit(1)"
    script = jbench.Script([sys.executable, "-Sc", program, *words, "{seed}", "{lr}"])
    with pytest.raises(jbench.UserCodeError, match="<hidden>") as failed:
        jbench.compare({}, script)
    assert SECRET not in f"{written()} {failed.value} {script}"


def test_the_log_of_an_interrupted_run_has_no_secret(train):
    def interrupted(seed, lr, password=SECRET):
        print("starting with", password)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jbench.compare({}, jbench.Script(interrupted))
    assert "starting with <hidden>" in written() and SECRET not in written()


def test_rerun_asks_for_the_secret(train, monkeypatch):
    script = jbench.Script(train, defaults={"hf_token": SECRET})
    jbench.compare({"level": 0.5}, script, tuned=True).save("report.json")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr("sys.stdin.isatty", lambda: False)
    with pytest.raises(jbench.InputError, match="Set JBENCH_SECRET_HF_TOKEN"):
        jbench.rerun("report.json")
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("getpass.getpass", lambda prompt: SECRET)
    assert "identical" in jbench.rerun("report.json").message
    monkeypatch.setenv("JBENCH_SECRET_HF_TOKEN", "another")
    assert "differ" in jbench.rerun("report.json").message
