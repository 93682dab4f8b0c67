"""Whether two runs gave the same scores. On a GPU, even one run made twice differs in its last digits."""

import math
from collections.abc import Mapping
from typing import Any

RunScores = Mapping[str, Any]

ROUNDING = 1e-4  # of a score


def gap(first: RunScores, second: RunScores) -> float:
    """The larger relative difference of the two scores. A run that diverged agrees with no other."""
    gaps = [0.0]
    for name in ("val", "test"):
        one, other = first.get(name, 0), second.get(name, 0)
        if not (math.isfinite(one) and math.isfinite(other)):
            return math.inf
        if one != other:
            gaps.append(abs(one - other) / max(abs(one), abs(other)))
    return max(gaps)


def agree(first: RunScores, second: RunScores) -> bool:
    return gap(first, second) <= ROUNDING


def is_precise(result: RunScores) -> bool:
    """Whether it has so many digits that another run would hardly give the same by chance."""
    scores = [result[name] for name in ("val", "test") if math.isfinite(result.get(name, math.nan))]
    return any(score not in (round(score, 2), float(f"{score:.3g}")) for score in scores)


def is_finite(result: RunScores) -> bool:
    return agree(result, result)
