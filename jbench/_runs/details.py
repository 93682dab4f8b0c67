"""What a backend measures of an arm besides its scores."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jbench._stats.mechanism import Claim

_CURVE_POINTS = 200
_MORE_TO_PREDICT = 1.5


class Work(NamedTuple):
    """The floating-point operations of one run.

    Attributes:
        steps: In all its training steps.
        outside: Before and after them, and in one prediction of the validation set.
        on_host: Whether it also takes values from Python callbacks there, which cannot be counted.
        is_partial: Whether its steps or its prediction do, so that the count is only a lower bound.
        n_steps, step_seconds: The number of its steps, and the measured time of one.
        prediction: The part of `outside` that is that prediction.
    """

    steps: float
    outside: float
    on_host: bool = False
    is_partial: bool = False
    n_steps: int = 0
    step_seconds: float = 0.0
    prediction: float = 0.0

    @property
    def total(self) -> float:
        return self.steps + self.outside

    def predicts_with_more_than(self, other: "Work") -> bool:
        """Whether its prediction costs clearly more than a larger model, with dearer steps, explains."""
        growth = 1.0
        if self.n_steps and other.n_steps and other.steps:
            growth = max(1, (self.steps / self.n_steps) / (other.steps / other.n_steps))
        return self.prediction > _MORE_TO_PREDICT * growth * other.prediction > 0


class Pretrained(NamedTuple):
    """A stage before an arm's training. Stages with one `key` are the same runs."""

    name: str
    key: str
    steps: int
    lr: float
    work: float
    has_own_data: bool = False
    is_extra_work: bool = False


class Leaks(NamedTuple):
    """What the guards found in an arm. `outside_numbers` counts those in arrays that the other arm lacks."""

    sees_future: bool = False
    mixes_rows: bool = False
    outside_numbers: int = 0


class TrainingRecord(NamedTuple):
    """How an arm was trained, with all that jbench added. docs/reference/reports.md defines the fields.

    A `Learner` has no `optimizer`.
    """

    optimizer: str | None = None
    schedule: str = ""
    clip: float | None = None
    clip_scale: Sequence[float] | None = None
    weight_decay: float = 0.0
    weight_decay_source: str = ""
    scale_targets: bool = False
    settling_batches: int = 0
    loss_scale: float = 1.0
    loss_response: str = "none"
    optimizer_keeps_weights: bool = False
    pretraining: Sequence[Pretrained] = ()
    outside_data: str = ""
    transductive: bool = False
    dtype: str = "float32"
    batch_size: int | None = None


class Curve(NamedTuple):
    """The median and the range over seeds of the training loss."""

    epoch: np.ndarray
    median: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @staticmethod
    def of(losses: np.ndarray) -> "Curve":
        """From seeds × epochs, thinned, and without the epochs at which no seed is finite."""
        epochs = np.unique(np.linspace(0, losses.shape[1] - 1, _CURVE_POINTS).round().astype(int))
        epochs = epochs[np.isfinite(losses[:, epochs]).any(axis=0)]
        finite = np.where(np.isfinite(losses), losses, np.nan)[:, epochs]
        return Curve(epochs + 1, np.nanmedian(finite, 0), np.nanmin(finite, 0), np.nanmax(finite, 0))


class ValidationCurves(NamedTuple):
    """The validation scores of the runs that were tested, seeds × checkpoints. The last is their end."""

    steps: np.ndarray
    scores: Sequence[np.ndarray]


class Logs(NamedTuple):
    """What an arm's runs logged at some of their `steps`. By name, the `values` are seeds × steps."""

    steps: np.ndarray
    values: Mapping[str, Sequence[np.ndarray]]


class Divergence(NamedTuple):
    """What was first NaN or infinite in one run.

    Attributes:
        first: "initial weight", "loss", "gradient", "weight" or "state"; or "score" if none of those was.
        step: Counted from 0.
        names: The tensors of that kind that went at this step. For the loss, the logged values that did.
    """

    seed: int
    first: str
    step: int | None = None
    names: Sequence[str] = ()


class Details(NamedTuple):
    """One arm's tested runs. What a backend or a report does not know is None, or empty.

    Attributes:
        described: Its optimizer and schedule in words, in a report that has no `training`.
        scores_at_random: Whether its prediction draws random numbers.
        nan_losses: The seeds whose loss was not finite although their training went on.
        unmoved: The seeds whose weights ended as they began, but for weight decay.
    """

    model: str = ""
    defaults: Mapping[str, Any] = {}
    training: TrainingRecord | None = None
    described: str = ""
    n_params: int | None = None
    n_trainable: int | None = None
    work: Work | None = None
    curve: Curve | None = None
    progress: ValidationCurves | None = None
    logs: Logs | None = None
    divergences: Sequence[Divergence] = ()
    leaks: Leaks = Leaks()
    scores_at_random: bool = False
    nan_losses: int = 0
    unmoved: int = 0
    schedule_in_steps: bool = False
    schedule_decays: bool = False
    timings: Mapping[str, Any] = {}

    @property
    def stages(self) -> Sequence[Pretrained]:
        return self.training.pretraining if self.training else ()

    @property
    def counted_work(self) -> float:
        """With that of its stages."""
        return (self.work.total if self.work else 0.0) + sum(stage.work for stage in self.stages)

    @property
    def whole_work(self) -> float:
        """Infinite if some of it cannot be counted."""
        return math.inf if self.work and (self.work.is_partial or self.work.on_host) else self.counted_work


class Lines(NamedTuple):
    """Lines of a picture that share a label. `arm` is None where only the idea was measured."""

    label: str = ""
    arm: str | None = None
    x: Sequence[np.ndarray] = ()
    y: Sequence[np.ndarray] = ()


class Drawing(NamedTuple):
    """A check's picture, as numbers."""

    xlabel: str = ""
    ylabel: str = ""
    log: bool = False
    series: Sequence[Lines] = ()


class CheckRuns(NamedTuple):
    """A mechanism check. `values` are by seed, and `rival` holds the baseline's if it was measured too."""

    name: str
    claim: Claim
    by_construction: bool
    values: np.ndarray
    rival: np.ndarray | None
    drawing: Drawing | None = None


class Controls(NamedTuple):
    """What shows whether a comparison means anything.

    Attributes:
        constant_score, untrained_score: Of a constant prediction, and of the baseline before training.
        same_program, same_optimizer: Whether both arms have one.
        chance_scores: By seed, those of the constant prediction, or else of the baseline before training.
    """

    constant_score: float | None = None
    untrained_score: float | None = None
    same_program: bool = False
    same_optimizer: bool = True
    chance_scores: np.ndarray | None = None
