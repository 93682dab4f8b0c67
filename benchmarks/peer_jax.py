"""The same training as a plain, hand-written `jit(vmap(train))`, with jbench's models and generators.

    python peer_jax.py TRACK RUNS_JSON MODE

RUNS_JSON lists [lr, L2 penalty] for each group of 8 seeds. It prints seconds and mean test scores.
"""

import functools
import json
import sys
import time

import jax
import jax.numpy as jnp
import optax

import jbench


def train(track: jbench.Track, penalty: float, key: jax.Array, lr: jax.Array) -> jax.Array:
    data_key, init_key, order_key = jax.random.split(key, 3)
    n, size, model = track.n_train, track.batch_size, track.baseline.model
    x, y = track.generate(data_key, n + track.n_val + track.n_test)
    labels = jnp.issubdtype(y.dtype, jnp.integer)
    # One seed after another: the batched QR of the GRU's initialiser can deadlock XLA on two cores.
    params = jax.custom_batching.sequential_vmap(lambda k, x: model.init(k, x))(init_key, x[:2])
    optimizer = optax.adam(lr)
    order = jax.vmap(lambda k: jax.random.permutation(k, n))(jax.random.split(order_key, track.epochs))

    def loss(params: dict, rows: jax.Array) -> jax.Array:
        out = model.apply(params, x[rows])
        each = (
            optax.softmax_cross_entropy_with_integer_labels(out, y[rows]) if labels else (out - y[rows]) ** 2
        )
        return each.mean() + (penalty * optax.tree.norm(params, squared=True) if penalty else 0)

    def step(carry: tuple, rows: jax.Array) -> tuple[tuple, None]:
        updates, state = optimizer.update(jax.grad(loss)(carry[0], rows), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    steps = jnp.concatenate([order, order[:, : -n % size]], axis=1).reshape(-1, size)
    out = model.apply(jax.lax.scan(step, (params, optimizer.init(params)), steps)[0][0], x[-track.n_test :])
    return jnp.mean(out.argmax(-1) == y[-track.n_test :] if labels else (out - y[-track.n_test :]) ** 2)


def main(name: str, runs: str, mode: str) -> None:
    jax.config.update("jax_default_matmul_precision", "highest")
    track, groups, keys = jbench.get_track(name), json.loads(runs), jax.random.split(jax.random.key(0), 8)
    arms = {
        penalty: jax.jit(jax.vmap(functools.partial(train, track, penalty), (0, None)))
        for _, penalty in groups
    }
    for _ in range(1 if mode == "cold" else 2):
        start = time.perf_counter()
        scores = [
            float(s.mean()) for s in jax.device_get([arms[penalty](keys, lr) for lr, penalty in groups])
        ]
    print(json.dumps({"seconds": time.perf_counter() - start, "scores": scores}))


if __name__ == "__main__":
    main(*sys.argv[1:])
