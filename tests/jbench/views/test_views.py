import csv
import io
import math
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import reports
import toy
from matplotlib.figure import Figure

import jbench
from jbench._evidence.figures import percent

HOSTILE = "=<script>x</script>&\x1b[2J|$\\frac{a$ 100%_*b*[c](d)\n# e"


@pytest.fixture(scope="module")
def hostile():
    report = reports.own()
    bench = report["bench_report"]
    bench["track"] = bench["metric"] = bench["idea"]["name"] = bench["secondary_metrics"][0]["name"] = HOSTILE
    check = bench["mechanism_signature"]["checks"][0]
    check["name"] = check["picture"]["xlabel"] = check["picture"]["series"][0]["label"] = HOSTILE
    bench["warnings"] = [{"code": HOSTILE, "message": HOSTILE}]
    bench["idea"]["best_cfg"][HOSTILE] = HOSTILE
    return jbench.Result(report)


def test_html_is_self_contained_and_text_stays_text(hostile):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, attributes: tags.append(tag), texts.append
    parser.feed(hostile.to_html() + hostile._repr_html_())
    assert (tags.count("svg"), "script" in tags) == (5 + 2, False)
    assert any("<script>x</script>&" in text for text in texts)
    assert not re.search(r"https?:|src=", hostile.to_html())


def test_latex_spells_out_greek_letters():
    report = reports.own()
    report["bench_report"]["idea"]["name"] = "λ≥0"
    assert r"$\lambda$$\geq$0" in jbench.Result(report).to_latex()


def test_other_exports_keep_text_as_text(hostile, tmp_path):
    assert "\x1b" not in str(hostile) + repr(hostile)
    assert "\n# e" not in str(hostile) + hostile.to_markdown()
    assert r"&lt;script&gt;" in hostile.to_markdown()
    assert r"\|\$\\frac{a\$ 100%\_\*b\*\[c\](d)" in hostile.to_markdown()
    assert r"\textbar{}\$\textbackslash{}frac\{a\$ 100\%\_" in hostile.to_latex()
    tables = re.findall(r"\\begin\{tabular\}\{(\w+)\}(.*?)\\end\{tabular\}", hostile.to_latex(), re.S)
    assert len(tables) == 2
    for columns, body in tables:
        assert {len(re.findall(r"(?<!\\)&", line)) for line in body.splitlines()} == {0, len(columns) - 1}
    hostile.save(tmp_path / "r.csv")
    assert next(csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text())))["idea"].startswith(
        "'=<script>"
    )
    hostile.save(tmp_path / "r.png")
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


def test_records_are_tidy():
    frame = pd.DataFrame(jbench.Result(reports.own()).to_records())
    means = frame.groupby(["metric", "arm"]).score.mean()
    assert len(frame) == 2 * 2 * 8
    assert means["mse", "idea"] == pytest.approx(reports.own()["bench_report"]["idea"]["mean"])


def test_panels():
    result = jbench.Result(reports.own())
    assert len(result.plot().axes) == 5
    figure = Figure()
    assert result.plot("pairs", ax=figure.add_subplot()) is figure
    drawn = [line.get_ydata() for line in figure.axes[0].lines[:8]]
    np.testing.assert_array_equal(np.array(drawn)[:, 1], reports.own()["bench_report"]["idea"]["per_seed"])
    assert result.plot("lr").axes[0].get_xscale() == "log"
    with pytest.raises(jbench.InputError, match="Did you mean 'curves'"):
        result.plot("curve")


def test_a_recorded_report_has_no_curves_and_a_log_scale_where_it_helps():
    figure = jbench.Result(reports.recorded("fft_poisson")).plot()
    assert [ax.get_yscale() for ax in figure.axes] == ["log", "linear", "log"]


@pytest.mark.parametrize("idea", [[1.0, math.nan] * 4, [math.nan] * 8])
def test_diverged_seeds_are_drawn(idea):
    result = jbench.Result(reports.from_scores([2.0] * 8, idea))
    [crosses] = [line for line in result.plot("differences").axes[0].lines if line.get_label() == "diverged"]
    assert len(crosses.get_xdata()) == np.isnan(idea).sum()
    assert "diverged" in result.to_html()


def test_a_sweep_is_shown():
    found = jbench.sweep(None, toy.track, curves=True)
    assert len(found.plot().axes) == 3
    assert found.plot()._repr_png_().startswith(b"\x89PNG")
    assert "lr=0.03" in str(found)
    assert "lr=0.03" in found._repr_html_()
    assert pd.DataFrame(found.to_records()).shape == (24, 4)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "r.json").write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(jbench.InputError, match="No space left"):
        jbench.Result(reports.own()).save(tmp_path / "r.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("r.json", "old")]


@pytest.mark.parametrize(("value", "shown"), [(-99.99, "-99.99%"), (-100 + 1e-13, "-100%")])
def test_a_change_near_all_of_the_score_has_the_digits_that_mean_something(value, shown):
    assert percent(value) == shown
