import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special

import jbench
from jbench.tracks import (
    _dynamics,
    _images,
    _language,
    _potential_transport,
    _sequence,
    _shared,
    _tabular,
)
from jbench.tracks import _symmetric_periodic_poisson as _poisson

KEY = jax.random.key(0)
OPTIMISED = {"xla_backend_optimization_level": 1}  # for a test that runs longer than it compiles


@pytest.mark.parametrize("name", ["tabular", "digits"])
@pytest.mark.slow
def test_contract(name):
    """`benchmarks/tracks.py contract` checks every track, with its whole training."""
    track = jbench.get_track(name)
    *items, _ = jbench.check_track(track.replace(steps=2, n_val=64, n_test=64, lrs=track.lrs[:1])).items
    assert len(items) > 3
    assert all(held for _, held, _ in items), items
    assert track.name == name


def test_the_pendulum_matches_scipy():
    def rate(t, state, push, force):
        return [state[1], push * np.cos(state[0]) + force - 4 * np.sin(state[0]) - 0.3 * state[1]]

    for *state, push, force in np.random.default_rng(0).uniform(-1.5, 1.5, (8, 4)):
        exact = integrate.solve_ivp(rate, (0, 0.1), state, args=(push, force), rtol=1e-10, atol=1e-10)
        np.testing.assert_allclose(
            _dynamics.advance(jnp.array(state), push, force), exact.y[:, -1], atol=2e-4
        )


def test_the_true_dynamics_have_no_rollout_error(monkeypatch):
    def true(window):
        return _dynamics.advance(window[:, -1, :2], window[:, -1, 2], 0.0)

    monkeypatch.setattr(_dynamics, "FORCE", 0.0)
    batch = jbench.Batch(*_dynamics.generate_futures(KEY, 16))
    assert _dynamics.rollout_mse(true, batch, KEY) < 1e-9
    assert _dynamics.rollout_mse(lambda w: w[:, -1, :2], batch, KEY) > 0.5


def test_the_sequence_has_the_correlations_of_fractional_noise():
    uniform, lags = np.asarray(_sequence.generate(KEY, 20_000)[0][..., 0], float), np.arange(16)
    x = 2**0.5 * special.erfinv(uniform / 3**0.5)
    exact = special.gamma(0.6) * special.gamma(lags + 0.4) / (special.gamma(0.4) * special.gamma(lags + 0.6))
    np.testing.assert_allclose((x * x[:, :1]).mean(0), exact, atol=0.04)


def test_recall_asks_for_the_last_value_of_a_key():
    track = jbench.get_track("recall")
    tokens, answers = track.data()[0]
    last = [dict(row[:-1].tolist())[row[-1, 0]] - 16 for row in tokens]
    assert (answers == last).mean() == pytest.approx(track.floors["accuracy"], abs=0.005)


def test_each_tabular_seed_has_its_own_teacher():
    slopes = [np.linalg.lstsq(*jbench.get_track("tabular").data(seed)[0])[0] for seed in (0, 1)]
    assert np.abs(slopes[0] - slopes[1]).max() > 0.2


@pytest.mark.slow
def test_the_transport_potential_is_convex():
    hessians = jax.vmap(jax.hessian(_potential_transport.potential))(3 * jax.random.normal(KEY, (100, 2)))
    assert np.linalg.eigvalsh(hessians).min() > 0


def test_the_poisson_grid_is_adjustable(monkeypatch):
    monkeypatch.setattr(_poisson, "NOISE", 0.0)
    x, u = jbench.get_track("symmetric_periodic_poisson", size=5).data()[2]
    source = 2 * jnp.tanh(x) - 2 * jnp.tanh(x).mean((1, 2), keepdims=True)
    assert jbench.analytic.relative_residual(jbench.analytic.periodic_laplacian((5, 5)), u, source) < 1e-5


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("tabular", _tabular),
        ("dynamics", _dynamics),
        ("sequence", _sequence),
        ("symmetric_periodic_poisson", _poisson),
    ],
)
def test_the_floor_is_the_variance_of_the_noise(name, module, monkeypatch):
    def generate():
        return jax.jit(lambda key: track.generate(key, 20_000))(KEY)

    track = jbench.get_track(name)
    x, measured = generate()
    monkeypatch.setattr(module, "NOISE", 0.0)
    same_x, true = generate()
    np.testing.assert_allclose(x, same_x, atol=1e-4)
    assert ((measured - true) ** 2).mean() == pytest.approx(track.floors["mse"], rel=0.03)


def texts(task, examples, richness):
    size = _language.SIZES[richness]
    text, chances = _language.spoken(examples, 32, _language.grammar(task, size), size, _language.DISTANCE)
    return jnp.log(chances), text[:, -size.targets :]


def images(task, examples):
    """The nearest template says what the label is, unless that has slipped."""
    x, labels = _images.generate(task, 128)
    matches = jnp.einsum("mpi,ni->nmp", _images.templates(task), x.reshape(len(x), -1))
    known = jax.nn.one_hot(matches.max(-1).argmax(-1) % _images.CLASSES, _images.CLASSES)
    return jnp.log((1 - _shared.SLIPS) * known + _shared.SLIPS / _images.CLASSES), labels


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "arguments", "logits_and_labels"),
    [*(("language", {"richness": richness}, texts) for richness in (1, 2, 3)), ("images", {}, images)],
)
def test_the_teacher_scores_the_floor_on_average_over_seeds(name, arguments, logits_and_labels):
    def scores(key):
        logits, labels = logits_and_labels(*_shared.task_and_examples(key, 0), **arguments)
        of_labels = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], axis=-1)
        return {"cross_entropy": -of_labels.mean(), "accuracy": (logits.argmax(-1) == labels).mean()}

    of_all = jax.jit(lambda keys: jax.lax.map(scores, keys), compiler_options=OPTIMISED)
    by_seed = of_all(jax.random.split(KEY, 2000 if name == "images" else 200))
    means = {metric: float(values.mean()) for metric, values in by_seed.items()}
    assert means == pytest.approx(dict(jbench.get_track(name, **arguments).floors), rel=0.015)


def test_each_skill_of_the_language_is_scored_where_it_is_needed():
    size = _language.SIZES[2]
    rules, targets = _language.grammar(KEY, size), size.targets
    text, chances = map(np.asarray, jax.jit(lambda key: _language.spoken(key, 64, rules, size, 3))(KEY))
    skills = {
        name: np.asarray(places)[:, -targets:]
        for name, places in _language.skills(text[:, :-1], size).items()
    }
    assert (sum(skills.values()) == 1).all()
    for row, place in np.argwhere(skills["copying"]):
        *earlier, cue = text[row, : place - targets].tolist()
        last_time = len(earlier) - 1 - earlier[::-1].index(cue)
        assert chances[row, place, text[row, last_time + 1]] >= _language.COPIED
    for row, place in np.argwhere(skills["retrieval"]):
        facts = np.sort(text[row, : size.keys])
        answer = rules.answers[facts[text[row, place - targets - 1]]]
        np.testing.assert_allclose(chances[row, place], _language.chances(answer[None], size)[0], rtol=1e-4)
    assert min(places.mean() for places in skills.values()) > 0.1


def recalled(row):
    return [dict(zip(row[:24:2], row[1:24:2], strict=True))[key] for key in row[24:]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("multi_query_recall", recalled),
        ("selective_copy", lambda row: [token for token in row if token < 8]),
        ("parity", lambda row: np.cumsum(row) % 2),
    ],
)
def test_the_stated_rule_scores_the_floor(name, answers):
    track = jbench.get_track(name).replace(n_train=5000)
    x, y = track.data()[0]
    right = y.target[y.mask].reshape(len(x), -1) == np.array(list(map(answers, x.tolist())))
    assert right.mean() == pytest.approx(track.floors["accuracy"], abs=0.005)
