"""Arms whose loss is a formula in the learning rate, with shapes that the recorded curves lack.

Each arm's best learning rate lies within a factor of 1.65 of its curve's. Seeds differ by 3%, and runs by 1%.
"""

import math
from collections.abc import Callable

import numpy as np
from recorded_curves import Pair
from simulated import LRS, Config, Train

# The losses of SGD on DeepOBS's mnist_vae have this shape: the best lies just before a collapse.
_VAE_LOSSES = np.array([38, 26.5, 23.4, 22, 21, 20.35, 20, 20.6, 38, 38, 70])
_VAE_RATES = math.log(1.6) * np.arange(-6, 5)
CURVES: dict[str, Callable[[float], float]] = {  # of the logarithm of the rate; each is 1 at its best
    "bowl": lambda x: 1 + 0.05 * x * x,
    "sharp": lambda x: 1 + min(0.5 * x * x, 3),
    "cliff": lambda x: 1 - 0.15 * x if x <= 0 else math.nan,
    "far": lambda x: 2.3 - 1.3 * math.exp(-((x + 5.7) ** 2) / 2),
    "two minima": lambda x: min(1 + 0.1 * (x - 4.6) ** 2, 1.2 + 0.1 * x * x),
    "collapse": lambda x: 1 - 0.15 * x if x <= 0 else 2.3,
    "notch": lambda x: 1.6 - 0.6 * math.exp(-abs(x - 2) / 1.5),
    "lopsided": lambda x: 1 + 0.05 * (math.exp(min(3 * x, 9)) - 3 * x - 1) / 3,
    "ramp": lambda x: 1 + max(-0.04 * (x + 2), min(0.6 * (x + 2), 2)),
    # On this scale, the runs of that model differ by 1%.
    "vae": lambda x: 1 + (float(np.interp(x, _VAE_RATES, _VAE_LOSSES)) - 20) / 6,
}
NO_GAIN = [
    *(Pair(shape, "bowl", 1.0) for shape in CURVES if shape != "two minima"),
    Pair("cliff", "bowl", 1.03),
    Pair("two minima", "bowl", 1.1),
]
GAINS = [
    *(Pair(shape, shape, 0.97) for shape in ("bowl", "sharp", "cliff")),
    Pair("bowl", "bowl", 0.85),
]


def arms(rng: np.random.Generator, pair: Pair) -> list[Train]:
    offsets = rng.normal(0, 0.03, 64)

    def arm(shape: str, factor: float, shift: float) -> Train:
        def train(seed: int, config: Config) -> np.ndarray:
            loss = factor * CURVES[shape](math.log(config["lr"] / LRS[1]) - shift)
            return loss + offsets[seed % len(offsets)] + rng.normal(0, 0.01, 2)

        return train

    return [arm(pair.baseline, 1, rng.uniform(-0.5, 0.5)), arm(pair.idea, pair.ratio, rng.uniform(-0.5, 0.5))]
