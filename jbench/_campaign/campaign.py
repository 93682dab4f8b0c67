"""`jbench.campaign`: every idea on every track, resumably."""

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

from jbench._campaign import portable
from jbench._campaign.cluster import Cluster
from jbench._campaign.folder import LEADERBOARDS, Folder
from jbench._campaign.jobs import Job
from jbench._campaign.leaderboard import Campaign
from jbench._campaign.rounds import Rounds, require_inputs, require_resumable
from jbench._campaign.workers import Workers, worker_environments
from jbench._plan.seeds import choose_seeds
from jbench._runs.on_run import OnRun, RunSender
from jbench._stats.paired import check_thresholds
from jbench._support.errors import InputError, is_number, one_of, whole_number
from jbench._support.files import PathLike, parse_size
from jbench._support.pickling import pickled
from jbench._support.progress import Progress


def campaign(
    ideas: Any,
    tracks: Any,
    *,
    out: PathLike,
    baseline: Any = None,
    grid: Any = None,
    challenge: bool = False,
    promote: bool = False,
    any_work: bool = False,
    seeds: int | Sequence[int] | str = 8,
    max_seeds: int = 32,
    margin: float | None = None,
    metric: str | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    precision: str = "highest",
    workers: int | None = None,
    timeout: float = 900.0,
    memory: int | str | None = None,
    ray: str | None = None,
    progress: bool = True,
    cache: bool = True,
    on_run: OnRun | None = None,
) -> Campaign:
    """Compare every idea on every track, then make each trusted win earn it again on fresh seeds.

    Each comparison runs in a worker process and is saved as it ends. A second call does only what is
    missing, has failed, or has changed.

    Args:
        ideas: Names, `.py` files, folders of them, or functions; or a dict from name to function.
        tracks: Names, `"file.py:name"` or `Track`s.
        out: The campaign's folder.
        challenge: Challenge each confirmed win.
        promote: Make the best confirmed win on each track the baseline of later campaigns in this folder,
            if it wins once more on new seeds.
        any_work: Promote a win that needs more work too. By default it must win again at equal work.
        workers: How many comparisons run at once; by default one for each GPU, or for each core.
        timeout: Seconds of the whole machine for one comparison. Later rounds get more.
        memory: A worker's limit, in bytes or as `"8GB"`. The default is 80% of its machine.
        ray: The address of a Ray cluster to run on, or `"auto"`.

    The other arguments are those of `compare`, and hold for every comparison.

    Example:
        >>> board = jbench.campaign({"lion": lion, "silu": silu}, ["tabular", "recall"], out="night")
        >>> print(board)
    """
    sender = RunSender(on_run)
    screening = choose_seeds(seeds, max_seeds)
    check_thresholds(margin, 0)
    if not (is_number(timeout) and timeout > 0):
        raise InputError(f"timeout must be a positive number of seconds; got {timeout!r}.")
    if None not in (epochs, steps):
        raise InputError("Give the budget as epochs or as steps, not both.")
    budget = {"epochs": epochs, "steps": steps, "batch_size": batch_size}
    options = {name: whole_number(name, value) for name, value in budget.items() if value is not None} | {
        "metric": metric,
        "margin": margin,
        "precision": one_of("precision", precision, ("highest", "high", "default")),
    }
    limit = None if memory is None else parse_size("memory", memory)
    count = None if workers is None else whole_number("workers", workers)
    packed = portable.pack_ideas(ideas), portable.pack_tracks(tracks)
    shared: dict[str, Any] = {
        "x64": sys.modules["jax"].config.jax_enable_x64 if "jax" in sys.modules else None,
        "baseline": None if baseline is None else portable.pack_baseline(baseline),
        "grid": None if grid is None else pickled(grid),
    }
    jobs = [
        Job(idea, track, screening, options, timeout, **shared) for track in packed[1] for idea in packed[0]
    ]
    folder = Folder(out)
    folder.require_usable()
    require_resumable(folder, packed[1])
    with contextlib.ExitStack() as stack:
        pool = Cluster(ray, cache, limit) if ray else Workers(cache, limit, worker_environments(count, limit))
        stack.callback(pool.close)
        require_inputs(pool, [job for job in jobs if job.track.file or baseline or metric])
        finish = stack.enter_context(folder.claimed(*([item.label for item in items] for items in packed)))
        rounds = Rounds(folder, pool, stack.enter_context(Progress(progress, "comparisons")), sender, jobs)
        rounds.play(challenge)
        if promote:
            rounds.promote(any_work)
        rounds.measure_totals()
        finish()
        board = Campaign(out)
        for name in LEADERBOARDS:
            try:
                board.save(folder.path / name)
            except InputError as error:  # Windows cannot replace a file that is open in Excel
                print(f"jbench: {error}", file=sys.stderr)
    return board
