"""A group-sequential sign-flip test: look after every 8 seeds, and stop when the answer is clear.

The 5% is spent over the looks by the Pocock-type function of Lan and DeMets, ln(1 + (e − 1)·t), with t
the fraction of the most seeds allowed. Each look runs an exact test at its own share. The shares sum
to 1, so by the union bound the chance of a false verdict at any look is at most 5%, the look's p-value
divided by its share is valid wherever the test stops, and so is the look's interval.
"""

import math

import numpy as np

LOOK = 8


def shares(max_seeds: int) -> dict[int, float]:
    """The share of the 5% for each look, by its number of seeds."""
    # A short last step joins the one before.
    sizes = [*range(LOOK, max_seeds - LOOK // 2 + 1, LOOK), max_seeds]
    spent = [0.0] + [math.log1p((math.e - 1) * n / max_seeds) for n in sizes[:-1]] + [1.0]
    return dict(zip(sizes, np.diff(spent).tolist(), strict=True))
