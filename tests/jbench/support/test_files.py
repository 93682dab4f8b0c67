"""Ideas and tracks that are given as files."""

import importlib
import sys

import pytest
import toy

import jbench

LOG = "open(__file__ + '.log', 'a').write('x')\n"
MARK = "import toy\nclass Mark: ...\n" + LOG
TRACK = "track = toy.track.replace(baseline=toy.track.baseline.replace(grid={'mark': [Mark]}))\n"
IDEA = "def idea(base):\n    raise jbench.NotApplicable(str(base.grid['mark'] == [Mark]))\n"


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("import jbench, toy\n" + source)


@pytest.mark.parametrize(
    ("files", "idea", "track"),
    [
        ({"one.py": MARK + TRACK + IDEA}, "one", "one"),
        ({"one.py": MARK + TRACK, "two.py": "from one import Mark\n" + IDEA}, "two", "one"),
        ({"one.py": MARK + IDEA, "two.py": "from one import Mark\n" + TRACK}, "one", "two"),
        (
            {
                "one.py": MARK,
                "a.py": "from one import Mark\n" + IDEA,
                "b.py": "from one import Mark\n" + TRACK,
            },
            "a",
            "b",
        ),
    ],
    ids=["one file", "the idea imports the track", "the track imports the idea", "a shared helper"],
)
def test_a_file_runs_once_in_each_comparison(files, idea, track, tmp_path):
    write(tmp_path, files)
    for runs in ("x", "xx"):
        with pytest.raises(jbench.NotApplicable, match="True"):
            jbench.compare(f"{tmp_path / idea}.py:idea", f"{tmp_path / track}.py:track")
        assert (tmp_path / "one.py.log").read_text() == runs


@pytest.mark.parametrize(
    ("helper", "source"),
    [
        ("helper.py", "from helper import NAME\ndef idea(base):\n"),
        ("lib/acts.py", "from lib.acts import NAME\ndef idea(base):\n"),
        ("helper.py", "def idea(base):\n    from helper import NAME\n"),
        (
            "far/helper.py",
            "import sys, os\nsys.path.append(os.path.dirname(__file__) + '/far')\n"
            "def idea(base):\n    from helper import NAME\n",
        ),
        (
            "helper.py",
            "import importlib\ndef idea(base):\n    NAME = importlib.import_module('helper').NAME\n",
        ),
    ],
    ids=["module", "package without __init__", "inside the function", "through sys.path", "importlib"],
)
def test_each_file_gets_its_own_neighbours(helper, source, tmp_path):
    for name in "ab":
        write(
            tmp_path / name,
            {"idea.py": source + "    raise jbench.NotApplicable(NAME)", helper: f"NAME = {name!r}"},
        )
    path = list(sys.path)
    for name in "aba":
        with pytest.raises(jbench.NotApplicable, match=f"^{name}$"):
            jbench.compare(f"{tmp_path / name}/idea.py:idea", toy.track)
    if "importlib" not in source:
        write(tmp_path / "a", {helper: "NAME = 'c'"})  # as long as before, and within the second
        with pytest.raises(jbench.NotApplicable, match=r"^c$"):
            jbench.compare(f"{tmp_path}/a/idea.py:idea", toy.track)
    assert sys.path == path


def test_an_idea_and_its_baseline_each_get_their_own(tmp_path):
    source = "def idea(base):\n    import helper\n    return base.swap(width=helper.WIDTH)"
    for width in (2, 3):
        write(tmp_path / str(width), {"idea.py": source, "helper.py": f"WIDTH = {width}"})
    found = jbench.check(f"{tmp_path}/2/idea.py:idea", toy.track, baseline=f"{tmp_path}/3/idea.py:idea")
    assert [found.arms[arm]["n_params"] for arm in ("idea", "baseline")] == [11, 16]


def test_the_files_folder_comes_before_the_working_one_and_after_installed_packages(tmp_path, monkeypatch):
    source = "import utils, optax\nidea = lambda base: (utils.NAME, optax.adam)"
    write(tmp_path, {"utils.py": "NAME = 'here'", "a/utils.py": "NAME = 'beside'", "a/idea.py": source})
    write(tmp_path, {"a/optax.py": "raise SystemExit"})
    monkeypatch.syspath_prepend(tmp_path)  # as `python -m jbench` does
    assert jbench.get_idea(f"{tmp_path}/a/idea.py:idea")(None)[0] == "beside"


def test_a_helper_that_the_program_imported_is_shared_until_it_is_edited(tmp_path, monkeypatch):
    write(tmp_path, {"mine.py": "NAME = 'old'", "idea.py": "import mine\nidea = lambda base: mine.NAME"})
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("mine").NAME = "set by the program"
    assert jbench.get_idea(f"{tmp_path}/idea.py:idea")(None) == "set by the program"
    write(tmp_path, {"mine.py": "NAME = 'new'"})
    assert jbench.get_idea(f"{tmp_path}/idea.py:idea")(None) == "new"
    del sys.modules["mine"]


def test_a_folder_of_sources_needs_no_init_file_and_one_of_data_hides_nothing(tmp_path, monkeypatch):
    files = {
        "a/layers/act.py": "V = 'own'",
        "b/layers/__init__.py": "",
        "b/layers/act.py": "V = 'other'",
        "b/data/load.py": "W = 'found'",
        "a/data/rows.csv": "",
        "a/idea.py": "from layers.act import V\nfrom data.load import W\n"
        "def idea(base):\n    raise jbench.NotApplicable(V + W)",
    }
    write(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path / "b")
    with pytest.raises(jbench.NotApplicable, match="ownfound"):
        jbench.compare(f"{tmp_path}/a/idea.py:idea", toy.track)


def test_a_folder_that_an_idea_puts_first_comes_first(tmp_path):
    idea = f"""import sys
def idea(base):
    sys.path.insert(0, {str(tmp_path / "v2")!r})
    import helper
    raise jbench.NotApplicable(helper.V)
"""
    write(tmp_path, {"idea.py": idea, "helper.py": "V = 'beside'", "v2/helper.py": "V = 'inserted'"})
    with pytest.raises(jbench.NotApplicable, match="inserted"):
        jbench.compare(f"{tmp_path}/idea.py:idea", toy.track)
