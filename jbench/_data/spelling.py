"""Labels that differ only in case, in spaces, or in how an accent is encoded. They are one label."""

import collections
import unicodedata

import numpy as np


def plain_spelling(label: str) -> str:
    """Equal for the spellings of one label. A single letter keeps its case, since that may be its class."""
    bare = "".join(unicodedata.normalize("NFKC", label).split())
    return bare if len(bare) == 1 else bare.casefold()


def merged(labels: np.ndarray, are_categories: bool, how_to_declare: str) -> tuple[np.ndarray, str]:
    """Each label in its commonest spelling, and a warning if any has two. Declared categories stay apart."""
    distinct, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    spellings = collections.defaultdict(list)
    for label in distinct[np.argsort(-counts, kind="stable")].tolist():
        spellings[plain_spelling(label)].append(label)
    if len(spellings) == len(distinct):
        return labels, ""
    first, second = next(variants for variants in spellings.values() if len(variants) > 1)[:2]
    message = f"has values such as {first!r} and {second!r}, which differ only in case, spaces or encoding"
    if are_categories:
        return labels, message
    usual = np.array([spellings[plain_spelling(label)][0] for label in distinct.tolist()])
    message += f". They count as one. To keep them apart, pass {how_to_declare}"
    return usual[places].reshape(labels.shape), message
