"""The names of metrics that say which way is better, in lower case and with spaces."""

from collections.abc import Sequence

_LOWER = (
    *("loss", "log loss", "nll", "cross entropy", "perplexity", "ppl", "error", "error rate"),
    *("mse", "rmse", "mae", "mean squared error", "mean absolute error"),
)
_HIGHER = ("acc", "accuracy", "auc", "auroc", "f1")
DIRECTIONS = dict.fromkeys(_LOWER, "lower") | dict.fromkeys(_HIGHER, "higher")


def direction_by_ending(words: Sequence[str]) -> str | None:
    """For a longer name, such as "top 5 error rate"."""
    endings = (" ".join(words[start:]) for start in range(len(words)))
    return next((DIRECTIONS[ending] for ending in endings if ending in DIRECTIONS), None)
