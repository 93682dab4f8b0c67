"""The examples in the README and the docs run and print the lines shown, and nothing is left undocumented.

`benchmarks/guides.py` writes the figures into the pages. Here the trainings are short, so none is compared.
"""

import ast
import doctest
import inspect
import operator
import re
import shlex
from pathlib import Path

import pytest
from guides import HEADLINE, PAGES, ROOT, as_shown, blocks_of, parts_of, printed_by

import jbench
from jbench._cli.parser import parser

README, *GUIDES = PAGES
# What a result prints only after some verdicts.
BY_VERDICT = {"worth", "risk", "tuning", "power", "next", "helps", "harms", "challenge", "Challenges"}
BY_VERDICT |= {"Warnings", "Notes", "multiplier"}
VERDICTS = r"idea (better|worse) \(significant\)|no significant \w+|the (gain|effect|trend) \w+"


def outline(output):
    """What no score can change: the first word, the labels of the lines, and the titles of the tables."""
    words = re.findall(r"[^\W\d]+", re.sub(VERDICTS, "verdict", output))
    is_result = re.match(r"[^\n]+: [^\n]+\n(\.\.\.\n)?  \w", output)
    return words[:1], parts_of(output).keys() - BY_VERDICT if is_result else {HEADLINE}


def shown_and_printed(page, folder, **environment):
    blocks = blocks_of(page)
    outputs = printed_by(blocks, folder, **environment)
    return [(block.shown, real) for block, real in zip(blocks, outputs, strict=True) if block.shown]


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_runs_and_prints_the_lines_that_it_shows(page, tmp_path):
    pairs = shown_and_printed(page, tmp_path, PYTHONPATH=str(ROOT / "tests/support/short"))
    assert pairs
    for shown, real in pairs:
        assert outline(as_shown(real, shown)) == outline(shown), f"The page shows\n{shown}\nand not\n{real}"


@pytest.mark.slow
def test_the_readmes_example_gives_its_verdict_at_full_size(tmp_path):
    [(shown, real)] = shown_and_printed(README, tmp_path, JAX_DISABLE_MOST_OPTIMIZATIONS="0")
    assert list(parts_of(real)) == list(parts_of(shown))
    for name in (HEADLINE, "seeds", "trusted"):
        assert parts_of(real)[name] == parts_of(shown)[name]


RESULT = """idea better (significant): gelu on tabular@3
  effect    mse -20.1% (95% interval -26.2% to -12%); lower is
            better
  risk      8 seeds cannot rule out that the idea fails in up to 31% of runs
  trusted   yes

Arms
  arm       test mse
  baseline  0.02334 ± 0.00079
"""


def test_a_page_keeps_to_the_parts_of_a_result_that_it_has_shown():
    shown = "no significant win: gelu on tabular@3\n  effect  mse +1%\n...\nArms\n  arm\n"
    headline, *effect, _, _, _, title, header, row = RESULT.splitlines(keepends=True)
    assert as_shown(RESULT, shown) == "".join([headline, *effect, "...\n", title, header, row])


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("-20.1%", "+3%", True),
        ("idea better (significant)", "no significant win", True),
        ("  risk ", "  power ", True),
        ("  trusted ", "  sound ", False),
        ("Arms", "Rows", False),
    ],
)
def test_an_outline_has_no_figure_and_no_verdict(old, new, is_same):
    assert (outline(RESULT.replace(old, new)) == outline(RESULT)) == is_same


def test_the_commands_in_the_guides_are_valid():
    shell = "".join(block.code for page in PAGES for block in blocks_of(page) if block.language == "sh")
    commands = re.findall(r"^jbench ([^>|\n]*)", shell.replace("\\\n", ""), re.M)
    assert commands
    for command in commands:
        parser(as_json=True).parse_args(shlex.split(command, comments=True))


def test_every_warning_is_explained():
    sources = Path(jbench.__file__).parent.rglob("*.py")
    codes = {code for file in sources for code in re.findall(r'[Ww]arning\(\s*"(\w+)"', file.read_text())}
    assert {"diverged", "ignores_seed", "mismatch"} <= codes
    page = (ROOT / "docs/warnings.md").read_text()
    assert {code for code in codes if f"`{code}`" not in page} == set()


def test_every_public_name_is_in_the_api_reference():
    listed = re.findall(r"^::: jbench\.(\w+)", (ROOT / "docs/reference/api.md").read_text(), re.M)
    assert set(jbench.__all__) - set(listed) <= {"__version__", "ideas", "tracks"}


def test_public_functions_have_an_example_that_uses_them():
    modules = jbench, jbench.analytic, jbench.ideas, jbench.losses
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    for name in public.keys() - {"__version__", "Batch", "InputError", "UserCodeError"}:
        examples = doctest.DocTestParser().get_examples(public[name].__doc__)
        source = "".join(example.source for example in examples)
        assert name in source or (examples and isinstance(public[name], type)), name
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and re.fullmatch(r"jbench[\w.]+", called := ast.unparse(node.func)):
                fn = operator.attrgetter(called.removeprefix("jbench."))(jbench)
                if not isinstance(fn, type) or not issubclass(fn, Exception):
                    inspect.signature(fn).bind(*node.args, **{k.arg: k.value for k in node.keywords})


def test_links_resolve():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert not anchor or anchor in slugs, (page, path, anchor)
