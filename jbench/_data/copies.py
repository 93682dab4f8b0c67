"""Rows that are copies of each other, or nearly. A model that trained on one would be tested on another."""

import jax
import numpy as np

from jbench._data.batch import Batch, target_of
from jbench._support.seeding import permutation, words

_BY_CHANCE = 0.2  # repeats are copies only if independent columns would give under this share of them
_NEAR = 0.05  # the root mean square of two rows' differences, in standard deviations of the columns
_FAR = 3 * _NEAR
_FEWEST_ORIGINALS = 40
_DIMENSIONS, _NEIGHBOURS, _SAMPLE = 12, 8, 1000


def originals(rows: Batch) -> np.ndarray | None:
    """For each row, a number that its copies share. None if it has none, or only as many as chance gives."""
    arrays = [np.reshape(a, (len(a), -1)) for a in jax.tree.leaves([rows.x, target_of(rows.y)])]
    columns = [column for array in arrays for column in array.T]
    _, firsts, same = np.unique(_hashes(columns), return_index=True, return_inverse=True)
    near = _near_copies(_points(columns)[firsts]) if len(firsts) >= _FEWEST_ORIGINALS else None
    if near is not None:
        return near[same]
    return same if _are_copies(columns, len(firsts)) else None


def _are_copies(columns: list[np.ndarray], n_distinct: int) -> bool:
    n = len(columns[0])
    if not _FEWEST_ORIGINALS <= n_distinct < n:
        return False
    order = permutation(0, "copies", n)
    apart = [column[np.roll(order, index * 7919)] for index, column in enumerate(columns)]
    return n - len(np.unique(_hashes(apart))) < _BY_CHANCE * (n - n_distinct)


def _points(columns: list[np.ndarray]) -> np.ndarray:
    """The standardised rows. Many columns are projected onto a few, which keeps their distances roughly."""
    points = np.zeros((_DIMENSIONS, len(columns[0])), np.float32)
    count = 0
    for column in columns:
        column = column.astype(np.float64)
        present = column[np.isfinite(column)]
        if not (len(present) and (spread := present.std())):
            continue
        sign = 1 if count < _DIMENSIONS else 1 - 2 * int(words(count, "copies")[0] % 2)
        points[count % _DIMENSIONS] += sign * np.nan_to_num((column - present.mean()) / spread)
        count += 1
    return points[: max(1, count)].T / max(1, count) ** 0.5


def _near_copies(points: np.ndarray) -> np.ndarray | None:
    """The groups of points that lie close together, if little else lies near them.

    Data that is merely dense has about as many neighbours again at each greater distance, and copies do not.
    """
    from scipy import sparse, spatial  # slow to import

    tree, n = spatial.KDTree(points, balanced_tree=False), len(points)
    sample = points[permutation(0, "near copies", n)[:_SAMPLE]]
    nearest = tree.query(sample, [2], distance_upper_bound=_FAR)[0]
    n_near, n_within_reach = (nearest < _NEAR).sum(), (nearest < _FAR).sum()
    if n_near < max(10, len(sample) / 50) or n_within_reach > 1.5 * n_near:
        return None
    distances, neighbours = tree.query(points, _NEIGHBOURS + 1, distance_upper_bound=_FAR)

    def groups(reach: float) -> tuple[int, np.ndarray]:
        rows, places = np.nonzero(distances < reach)
        links = sparse.coo_array((np.ones(len(rows)), (rows, neighbours[rows, places])), (n, n))
        return sparse.csgraph.connected_components(links, directed=False)

    (count, found), (count_within_reach, _) = groups(_NEAR), groups(_FAR)
    stay_apart = count_within_reach >= 0.8 * count and count - count_within_reach <= (n - count) / 2
    return found if stay_apart and count >= _FEWEST_ORIGINALS and np.bincount(found).max() <= n / 10 else None


def joined(groups: np.ndarray, original: np.ndarray) -> np.ndarray:
    """The groups, of which any that share a row's copies become one."""
    from scipy import sparse  # slow to import

    size = groups.max() + original.max() + 2
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups.max() + 1 + original)), (size, size))
    return sparse.csgraph.connected_components(links, directed=False)[1][groups]


def _hashes(columns: list[np.ndarray]) -> np.ndarray:
    found = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        found = (found ^ (column.astype(np.float64) + 0.0).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        found ^= found >> np.uint64(29)
    return found
