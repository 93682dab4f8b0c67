import datetime
import json
import os

import made_up
import pytest
import toy

import jbench
from jbench._cli.main import main

SCRIPT = jbench.Script(made_up.train)
GELU = {"act": "gelu"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, empty_cache):
    monkeypatch.delenv("JBENCH_HISTORY")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    return tmp_path / "jbench/history"


def test_another_process_opens_a_result_after_the_cache_is_cleared():
    result = jbench.compare(GELU, SCRIPT)
    assert main(["cache", "clear"]) == 0
    [entry] = jbench.history()
    assert (entry.idea, entry.track, entry.verdict) == ("act=gelu", "train", result.verdict)
    assert entry.effect.startswith("loss -") and f"{entry.effect} (95%" in str(result)
    assert abs(entry.date - datetime.datetime.now(datetime.UTC)) < datetime.timedelta(hours=1)
    assert entry.open().to_dict() == result.to_dict()
    assert toy.python("-m", "jbench", "history", entry.id).stdout == f"{result}\n"


def test_the_newest_is_first_and_a_study_has_its_corrected_verdict(capfd, tmp_path):
    jbench.compare({"act": "\x1b[2J"}, SCRIPT, cache=False)
    study = jbench.ablate({"gelu": GELU, "same": {"act": "silu"}}, SCRIPT)
    assert jbench.history("last").rows == study.rows
    assert main(["history"]) == 0
    header, newest, oldest = capfd.readouterr().out.splitlines()
    assert header.split() == ["id", "date", "idea", "track", "effect", "verdict"]
    assert "gelu, same" in newest and newest.endswith("1 of 2 arms better")
    assert r"act=\x1b[2J" in oldest
    assert main(["history", "--json"]) == 0
    assert [own["id"] for own in json.loads(capfd.readouterr().out)] == [newest[:10], oldest[:10]]
    assert main(["history", "last", "--out", str(tmp_path / "last.md")]) == 0
    assert (tmp_path / "last.md").read_text() == study.to_markdown()


def test_it_can_be_turned_off_or_moved(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("JBENCH_HISTORY", "off")
    jbench.compare(GELU, SCRIPT)
    assert not folder.exists() and "turned the history off" in str(jbench.history())
    monkeypatch.setenv("JBENCH_HISTORY", str(tmp_path / "mine"))
    jbench.compare(GELU, SCRIPT)
    assert [entry.path.parent for entry in jbench.history()] == [tmp_path / "mine"]


def test_a_damaged_or_deleted_result_hides_no_other():
    for _ in range(3):
        jbench.compare(GELU, SCRIPT)
    kept, deleted, damaged = jbench.history()
    deleted.path.unlink()
    damaged.path.with_suffix(".entry").write_text("[")
    assert jbench.history() == [kept]
    with pytest.raises(jbench.InputError, match=f"no result '{deleted.id}'"):
        jbench.history(deleted.id)


def test_a_folder_that_cannot_be_written_costs_no_result(folder):
    folder.parent.write_text("a file")
    with pytest.warns(UserWarning, match="not in the history"):
        assert jbench.compare(GELU, SCRIPT).trusted


@pytest.mark.skipif(os.name != "posix", reason="it reads modes")
def test_the_history_is_private_and_a_saved_file_keeps_its_mode(folder, tmp_path):
    folder.mkdir(0o755, parents=True)
    result = jbench.compare(GELU, SCRIPT, seeds=2, **toy.FIXED)
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    result.save(report := tmp_path / "report.json")
    for mode in (0o600, 0o664):
        report.chmod(mode)
        result.save(report)
        assert report.stat().st_mode & 0o777 == mode
