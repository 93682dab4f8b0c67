"""What users stored with any release opens whole, and the released names stay.

Each folder of `tests/support/released` was written by the commit that it is named after. None ever changes.
"""

import csv
import json
import pickle
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import surface
import toy

import jbench
from jbench._api.options import NAMES
from jbench._campaign.folder import Folder
from jbench._support.pickling import unpickled

RELEASED = Path(toy.__file__).with_name("released")
FIRST, SECOND, THIRD = (RELEASED / commit for commit in ("f6072fc", "a1d1de0", "b87a0a8"))
REPORTS = [
    path for path in sorted(RELEASED.glob("*/*.json")) if path.stem not in ("surface", "model_predictions")
]
REST = {"arguments", "fields", "options"}  # as in **options
CHANGED = {"models.Attention", "models.Transformer"}  # no manual showed their arguments; see CHANGELOG.md


def test_names_arguments_and_flags_stay():
    now = surface.public()
    for name, old in json.loads((THIRD / "surface.json").read_text()).items():
        if name in CHANGED:
            continue
        positional = [own for own in old if not own.startswith("*") and own not in REST]
        assert now[name][: len(positional)] == positional, name
        through_options = {f"*{option}" for option in NAMES} if "options" in now[name] else set()
        assert all(one in now[name] or one.partition("=")[0] in through_options for one in old), name
        added = set(now[name]) - set(old) - REST
        assert all("=" in new or new.startswith("*-") for new in added), name


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_report_or_study_opens_whole_and_passes_its_audit(path):
    stored, loaded, audited = json.loads(path.read_text()), jbench.load(path), jbench.audit(path)
    assert loaded.to_dict() == stored
    assert (audited.trusted, toy.codes(audited)) == (loaded.trusted, toy.codes(loaded))
    assert not re.search(r"\bmismatch:", str(audited))
    assert loaded.to_html() and loaded.methods


def test_a_report_on_a_retired_track_says_which_version_ran_and_where_that_is():
    path = THIRD / "retired_track_report.json"
    assert "binary_symmetric_power_regression@1" in str(jbench.load(path))
    with pytest.raises(jbench.InputError, match=r"is retired.* b87a0a8"):
        jbench.rerun(path)


def test_a_released_model_predicts_as_it_did():
    model, then = (
        jbench.load_model(THIRD / "model.zip"),
        json.loads((THIRD / "model_predictions.json").read_text()),
    )
    assert model.predict(then["rows"]).tolist() == then["labels"]
    np.testing.assert_allclose(model.predict_proba(then["rows"]), then["probabilities"], atol=1e-5)


@pytest.mark.parametrize(
    ("release", "statuses", "promoted"),
    [
        (FIRST, ["confirmed win", "no significant win", "skipped"], []),
        (SECOND, ["confirmed win"], ["narrow", "wide"]),
        (THIRD, ["worse"], []),
    ],
    ids=["f6072fc", "a1d1de0", "b87a0a8"],
)
def test_a_released_campaign_folder_opens_whole(release, statuses, promoted, tmp_path):
    folder = shutil.copytree(release / "campaign", tmp_path / "campaign")
    board = jbench.Campaign(folder)
    board.save(tmp_path / "now.csv")
    with (tmp_path / "now.csv").open() as now, (folder / "leaderboard.csv").open() as then:
        for new, old in zip(csv.DictReader(now), csv.DictReader(then), strict=True):
            for key, cell in old.items():
                assert new[key] == cell or float(new[key]) == pytest.approx(float(cell))
    assert [row["status"] for row in board.to_records()] == statuses
    assert [promotion["idea"] for promotion in board.promotions] == promoted
    for path in [*folder.glob("reports/*.json"), *folder.glob("confirmations/*.json")]:
        assert jbench.load(path).to_dict() == json.loads(path.read_text())
        assert "mismatch" not in toy.codes(jbench.audit(path))


@pytest.mark.parametrize("track", ["tabular@1", "tabular"])
def test_a_campaign_on_a_retired_track_says_why_it_cannot_go_on(track, tmp_path):
    folder = shutil.copytree(THIRD / "campaign", tmp_path / "campaign")
    [report] = folder.glob("reports/*.json")
    # As a release in which the bare name meant version 1 would have filed it.
    report.rename(Folder(folder).file("reports", "momentum_sgd", track))
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    with pytest.raises(jbench.InputError, match=r"tabular@1 is retired\. Use tabular@3, .* b87a0a8"):
        jbench.campaign("momentum_sgd", track, out=folder)
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_a_new_idea_builds_on_the_promotions_of_a_released_campaign_or_is_told_which_python_can(tmp_path):
    folder = shutil.copytree(SECOND / "campaign", tmp_path / "campaign")
    if sys.version_info[:2] != (3, 11):  # its first promotion is bytecode, with no source
        with pytest.raises(jbench.InputError, match=r"'narrow' holds code that only Python 3\.11 can run"):
            jbench.campaign({"same": toy.identity}, toy.weak_track, out=folder, promote=True)
        shutil.rmtree(folder / "promotions/0001")
    [result] = jbench.campaign({"same": toy.identity}, toy.weak_track, out=folder, promote=True).results
    assert toy.bench(result)["baseline"]["n_params"] == 5 * 32 + 1  # of the promoted width


def naming(*names):
    """A pickle of a tuple of the things with these modules and names."""
    globals_ = [pickle.GLOBAL + name.replace(":", "\n").encode() + b"\n" for name in names]
    return b"".join([pickle.MARK, *globals_, pickle.TUPLE, pickle.STOP])


def test_a_released_pickle_finds_what_has_moved():
    moved = {
        "jbench._core.batch:Batch": jbench.Batch,
        "jbench._core.networks:MLP": jbench.models.MLP,
        "jbench._core.model:Model": jbench.Model,
        "jbench._core.losses:mse": jbench.losses.mse,
        "jbench._core.recipe:Recipe": jbench.Recipe,
        "jbench._core.track:Track": jbench.Track,
        "jbench.tracks._tabular:generate_many_units": jbench.get_track("tabular").generate,
    }
    assert unpickled(naming(*moved), is_before_0_4=True) == tuple(moved.values())
    with pytest.raises(jbench.InputError, match="retired version of the track 'tabular'"):
        unpickled(naming("jbench.tracks._tabular:generate"), is_before_0_4=True)
