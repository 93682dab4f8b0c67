"""The examples in the README and the guides run, and the public API is documented."""

import re
from pathlib import Path

import pytest
import toy

import jbench

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/write-an-idea.md", "docs/write-a-track.md"])
def test_examples_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.S)
    (tmp_path / "example.py").write_text("\n".join(blocks))
    assert "significant" in toy.python("example.py", cwd=tmp_path).stdout


def test_public_functions_have_an_example():
    modules = jbench, jbench.analytic, jbench.ideas, jbench.losses
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    exempt = {"__version__", "Batch", "InputError", "UserCodeError"}
    assert [name for name, value in public.items() if name not in exempt and ">>>" not in value.__doc__] == []


def test_links_between_pages_resolve():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
    ]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
