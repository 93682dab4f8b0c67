import contextlib
import json
import math

import numpy as np
import optax
import pytest
import reports
from hypothesis import given, settings
from hypothesis import strategies as st

import jbench
from jbench import InputError
from jbench._report import find, read, write
from jbench._runs.details import Logs
from jbench._views import markup

REPORT = reports.recorded("koopman_trust_region")
TEXT = json.dumps(REPORT, indent=1)
HEADED = f"# Проверка · итог:\n\n(общий)\n\n{TEXT}"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reader") / "report.txt"


@pytest.fixture(scope="module")
def new():
    x = np.random.default_rng(0).normal(size=(80, 1))
    track = jbench.Track.from_arrays(x, x, model=jbench.models.MLP(1, depth=0), lrs=0.1)
    return jbench.compare(lambda base: base.replace(optimizer=optax.sgd), track)


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return jbench.load(path)


@pytest.mark.parametrize(
    "content",
    [
        *(
            HEADED.encode(name)
            for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        HEADED.replace("\n", "\r\n"),
        f'Run with {{lr}} = {{"lr": 0.1}}:\n```json\n{TEXT}\n```\nDone {{}}.',
        f"{TEXT}\n{TEXT}\n{json.dumps(REPORT['bench_report'])}",
    ],
    ids=range(9),
)
def test_files_as_they_are_saved(path, content):
    assert load(path, content).to_dict() == REPORT


@pytest.mark.parametrize(
    ("name", "lr", "tried"),
    list(zip(reports.NAMES, (0.01, 0.003, 0.01, 0.003, 0.01), (3, 3, 3, 3, 0), strict=True)),
)
def test_every_recorded_spelling(path, name, lr, tried):
    report = reports.recorded(name)
    result = load(path, json.dumps(report))
    assert (result.verdict, result.p_value) == tuple(
        report["bench_report"]["comparison"][k] for k in ("verdict", "p_value")
    )
    assert (
        result._evidence.idea.tuning.lr,
        len(result._evidence.idea.tuning.tried or ()),
        result.trusted,
    ) == (
        lr,
        tried,
        None,
    )
    assert (
        load(path, json.dumps(report["bench_report"])).to_dict()["system_verdict"] == report["system_verdict"]
    )


def test_unknown_keys_survive_and_nan_becomes_null(path, tmp_path):
    report = reports.recorded("ot_pairing") | {"mine": {"note": "привет", "loss": math.nan}}
    report["bench_report"]["idea"]["per_seed"][0] = math.nan
    load(path, json.dumps(report)).save(tmp_path / "again.json")
    assert "NaN" not in (tmp_path / "again.json").read_text()
    again = jbench.load(tmp_path / "again.json")
    assert (again.to_dict()["mine"], again.comparison.idea_diverged) == ({"note": "привет", "loss": None}, 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("just prose", "no report"),
        (TEXT[:-20], "cut short"),
        (HEADED.encode("utf-16")[:1001], "cut short"),
        (TEXT.replace('"confidence": 9,', '"confidence": 9'), "damaged at line"),
        (TEXT + json.dumps(reports.recorded("ot_pairing")), "ambiguous: it holds 2"),
        (TEXT.replace('"worked": false', '"worked": false, "worked": true', 1), "appears twice"),
        (TEXT.replace('"selected_cfg"', '"best_cfg": {"lr": 5}, "selected_cfg"'), "two different chosen"),
        (TEXT.replace('"bench_version": 1', '"bench_version": 2'), "later version"),
        (TEXT.replace("lower is better", "better"), "metric_direction"),
        (TEXT.replace('"confidence": 9', '"confidence": ' + "[" * 99 + "]" * 99), "nested deeper"),
        ('{"a": ' * 100_000, "nested deeper|cut short"),
        (b"\x98\xff\x98", "not text"),
        (HEADED.encode("cp1251"), "Save it as UTF-8"),
        (TEXT.replace("lower", "löwer").encode("cp1252"), "Save it as UTF-8"),
    ],
    ids=range(15),
)
def test_the_cause_is_named(path, content, cause):
    with pytest.raises(InputError, match=f"report.txt: .*({cause})"):
        load(path, content)


def test_size_limit(path, monkeypatch):
    monkeypatch.setattr(find, "MAX_BYTES", 1024)
    with pytest.raises(InputError, match="limit of 1 kB"):
        load(path, TEXT)


def use(path, content):
    """Whatever loads can be audited and shown; anything else is refused with an InputError."""
    with contextlib.suppress(InputError):
        for result in (load(path, content), jbench.audit(path)):
            assert result.verdict
            assert all(
                (str(result), result.to_markdown(), result.to_latex(), markup.csv(result.to_records()))
            )
            json.dumps(result.to_dict(), allow_nan=False)


@settings(max_examples=200)
@given(st.binary(max_size=20), st.integers(0, len(TEXT)), st.integers(0, 30))
@pytest.mark.slow
def test_any_bytes_give_a_result_or_a_clear_error(path, noise, at, removed):
    use(path, noise)
    use(path, TEXT.encode()[:at] + noise + TEXT.encode()[at + removed :])


def places(value):
    for key, item in (
        value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(item)


junk = st.recursive(
    st.one_of(st.none(), st.booleans(), st.floats(), st.integers(), st.just(10**400), st.text(max_size=4)),
    lambda inner: st.one_of(
        st.lists(inner, max_size=3), st.dictionaries(st.sampled_from(["lr", "mean", "x"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=200)
@given(st.sampled_from([*reports.NAMES, "first", "new", "new"]), st.integers(0, 10_000), junk)
@pytest.mark.slow
def test_any_value_anywhere_gives_a_result_or_a_clear_error(path, new, name, where, value):
    report = new.to_dict() if name == "new" else reports.own() if name == "first" else reports.recorded(name)
    found = list(places(report))
    holder, key = found[where % len(found)]
    holder[key] = value
    use(path, json.dumps(report))


def test_a_report_written_by_the_first_release_opens_whole(path):
    result = load(path, json.dumps(reports.own()))
    assert result.to_dict() == reports.own()
    assert (result.verdict, result.trusted, result.mechanism_ok) == ("idea worse (significant)", True, 1)
    assert jbench.audit(path).warnings == result.warnings


def holds(new, old):
    """Whether `new` has all that `old` has, to rounding."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


def test_writing_what_was_read_gives_the_report_back(new):
    written, stored = write.report(read.evidence(new.to_dict())), new.to_dict()
    del stored["call"]  # it is no part of the evidence
    assert holds(written, stored) and holds(stored, written)
    old = reports.own()
    del old["verdict"], old["limitations"]  # sentences, whose wording is free
    assert holds(write.report(read.evidence(reports.own())), old)


@given(st.text(min_size=1, max_size=30), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_name_survives_decoding(path, name, encoding):
    report = reports.from_scores([1.0], [2.0], track=name)
    assert load(path, json.dumps(report, ensure_ascii=False).encode(encoding))._evidence.task.name == name


def test_a_result_shows_the_same_before_and_after_it_is_saved(new, path):
    loaded = load(path, json.dumps(new.to_dict()))
    assert (loaded.to_markdown(), loaded.to_records()) == (new.to_markdown(), new.to_records())


@pytest.mark.parametrize("recipe", ["Adam", []])
def test_a_value_that_is_no_object_counts_as_absent(new, recipe):
    damaged, absent = json.loads(json.dumps([new.to_dict()] * 2))
    damaged["bench_report"]["idea"]["recipe"] = recipe
    del absent["bench_report"]["idea"]["recipe"]
    assert str(jbench.Result(damaged)) == str(jbench.Result(absent))


def test_a_report_keeps_the_logs_that_fit_and_reads_past_damaged_ones():
    many = Logs(np.arange(50), {"loss": [np.ones(50)] * 2000})
    assert len(write.of_first_seeds(many).values["loss"]) == 1000
    report = reports.recorded("fft_poisson")
    values = {"loss": [[1, None]], "short": [[1]], "text": "x", "empty": []}
    report["bench_report"]["idea"]["logs"] = {"step": [0, 5], "per_seed": values}
    report["bench_report"]["baseline"]["logs"] = {"step": [5, None], "per_seed": values}
    result = jbench.Result(report)
    found = [(own["arm"], own["step"], own["name"], str(own["value"])) for own in result.logs()]
    assert found == [("idea", 0, "loss", "1.0"), ("idea", 5, "loss", "nan")]
    assert len(result.plot("logs").axes) == 1
