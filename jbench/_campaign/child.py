"""The process in which a campaign's ideas run. Its standard input says where to ask for jobs."""

import contextlib
import dataclasses
import faulthandler
import gc
import os
import pickle
import sys
import tempfile
import traceback
from multiprocessing.connection import Client
from pathlib import Path

import jax
import psutil

from jbench._api.options import Options
from jbench._backends.cache import DiskCache
from jbench._backends.protocol import Fingerprint, of_track
from jbench._campaign.jobs import Job, Outcome
from jbench._campaign.portable import Portable
from jbench._campaign.shared_cache import SharedCache
from jbench._evidence.evidence import assemble
from jbench._plan.experiment import Experiment
from jbench._plan.plan import Plan
from jbench._report import write
from jbench._spec import stacking
from jbench._spec.metrics import NAMED
from jbench._spec.registry import Idea, get_idea, get_track
from jbench._spec.signature import without_lr
from jbench._spec.track import Track
from jbench._support.errors import Failure, NotApplicable, failure, suggest
from jbench._support.files import digest
from jbench._support.machine import collect_seldom
from jbench._support.modules import loading, sources_digest
from jbench._support.pickling import pickled, unpickled
from jbench._support.tracebacks import users_frames

_MAX_SHARED_BYTES = 64 * 2**20
_GROWTH = 1.3  # past this multiple of its size after its first job, the process is replaced


def serve(scratch: Path) -> None:
    address, secret = pickle.load(sys.stdin.buffer)
    faulthandler.enable()
    tempfile.tempdir = str(scratch)  # which is removed even if this process is killed
    gc.freeze()  # the libraries' objects live to the end, so no collection need scan them
    collect_seldom()
    connection = Client(address, authkey=secret)
    connection.send(os.getpid())
    first_size = 0
    while job := connection.recv():
        if job.x64 is not None:
            jax.config.update("jax_enable_x64", job.x64)
        settings = dict(jax.config.values)
        outcome = _attempt(job, SharedCache(scratch))
        untouched = all(jax.config.values[name] == value for name, value in settings.items())
        gc.collect()
        size = psutil.Process().memory_info().rss
        first_size = first_size or (size if outcome.status == "done" else 0)
        fit = untouched and outcome.status != "failed" and size <= _GROWTH * (first_size or size)
        connection.send(dataclasses.replace(outcome, reusable=fit))


def _attempt(job: Job, cache: DiskCache) -> Outcome:
    try:
        return _compare(job, cache)
    except NotApplicable as reason:
        return Outcome("skipped", error=reason.to_dict())
    except BaseException as error:  # SystemExit too: it is the idea's, not ours
        named = failure("internal", f"{type(error).__name__}: {error}")
        found = error.to_dict() if isinstance(error, Failure) else named
        return Outcome("failed", error=found, details=traceback.format_exc())


@users_frames()
def _compare(job: Job, cache: DiskCache) -> Outcome:
    for key, blob in (job.runs or {}).items():
        if not cache.has(key):
            cache.write(key, blob)
    with loading(), contextlib.ExitStack() as stack:

        def idea_in(portable: Portable) -> Idea:
            return get_idea(stack.enter_context(portable.opened()))

        # The idea comes first, since its file may change JAX's settings.
        idea = idea_in(job.idea) if job.idea and not job.is_total else None
        baseline = job.baseline and idea_in(job.baseline)
        track = stack.enter_context(job.track.opened())
        if job.idea is None:
            return _looked_up(get_track(track), job.options.get("metric"))
        promoted = [(idea_in(step.idea), unpickled(step.setting)) for step in job.promoted]
        grid = job.grid and unpickled(job.grid)
        labels = {"idea": job.idea.label}
        if job.baseline:
            labels["baseline"] = job.baseline.label
        if job.is_total:
            idea, grid = stacking.all_promoted(promoted), None
        elif promoted:
            track, baseline = stacking.built_on(get_track(track), promoted)
            labels["baseline"] = " + ".join(step.idea.label for step in job.promoted)
        options = Options(baseline, grid, seeds=job.seeds, challenge=job.challenge, **job.options)
        plan = dataclasses.replace(options.plan({"idea": idea}), labels=labels)
        opened = stack.enter_context(options.replace(progress=False, cache=cache).open(track))
        backend = of_track(opened, "A campaign")
        experiment = Experiment(backend, plan)
        marks = _marks(plan, backend.fingerprint(experiment.arms))
        if job.code not in (None, marks["code"]):
            return Outcome("edited")
        if marks["fingerprint"] == job.known:
            return Outcome("unchanged")
        if job.match:  # its code is still that of the arms as they were screened
            experiment = Experiment(backend, dataclasses.replace(plan, match=job.match))
        table, setting = experiment.run()["idea"], pickled(without_lr(experiment.config("idea")))
        runs = _new_runs(job, backend.cache_keys(experiment.arms[0]), cache)
    if job.confirms:
        marks["confirms"] = job.confirms
    return Outcome("done", write.report(assemble(table), marks=marks), runs=runs, setting=setting)


def _marks(plan: Plan, arms: Fingerprint) -> dict[str, str]:
    """The `fingerprint` covers all that the result depends on, and the `code` all but the seeds.

    A program that calls the host has a new fingerprint each time, and its code is that of the user's files.
    """
    content = [plan.margin, plan.min_effect, *arms.content]
    return {
        "fingerprint": digest([plan.seeds, content]),
        "code": digest(content) if arms.is_pure else sources_digest(),
    }


def _looked_up(track: Track, metric: str | None) -> Outcome:
    names = {known.name for known in track.metrics} | NAMED.keys()
    if metric in (None, *names):
        return Outcome("unchanged")
    return Outcome("skipped", error=failure("input", f"Unknown metric {metric!r}. {suggest(metric, names)}"))


def _new_runs(job: Job, keys: set[str], cache: DiskCache) -> dict[str, bytes]:
    if job.runs is None:
        return {}
    found, size = {}, sum(map(len, job.runs.values()))
    for key in keys - job.runs.keys():
        if (entry := cache.read(key)) and (size := size + len(entry)) <= _MAX_SHARED_BYTES:
            found[key] = entry
    return found


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
