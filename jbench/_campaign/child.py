"""The process in which a campaign's ideas run. It reads jobs from its standard input."""

import dataclasses
import faulthandler
import gc
import os
import sys
import threading
import time
import traceback

import jax
import psutil

from jbench._campaign.jobs import Job, Outcome, receive, send
from jbench._engine.cache import DiskCache
from jbench._errors import NotApplicable
from jbench._protocol.bench import Bench
from jbench._protocol.comparison import Comparison
from jbench._registry import get_idea

_MAX_SHARED_BYTES = 64 * 2**20
_GROWTH = 1.3  # past this multiple of its size after its first job, the process is replaced


def serve(parent: int) -> None:
    jobs, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # an idea's prints must not land among the answers
    faulthandler.enable()
    threading.Thread(target=_follow, args=(psutil.Process(parent),), daemon=True).start()
    gc.freeze()  # the libraries' objects live to the end, so no collection need scan them
    gc.set_threshold(50_000, 20, 20)
    send(answers, "ready")
    first_size = 0
    while job := receive(jobs):
        if job.x64 is not None:
            jax.config.update("jax_enable_x64", job.x64)
        settings = dict(jax.config.values)
        outcome = _attempt(job)
        untouched = all(jax.config.values[name] == value for name, value in settings.items())
        jax.clear_caches()
        gc.collect()
        size = psutil.Process().memory_info().rss
        first_size = first_size or (size if outcome.status == "done" else 0)
        fit = untouched and outcome.status != "failed" and size <= _GROWTH * (first_size or size)
        send(answers, dataclasses.replace(outcome, reusable=fit))


def _attempt(job: Job) -> Outcome:
    try:
        return _compare(job)
    except NotApplicable as reason:
        return Outcome("skipped", reason=str(reason))
    except BaseException as error:  # SystemExit too: it is the idea's, not ours
        named = (
            str(error) if type(error).__module__.startswith("jbench") else f"{type(error).__name__}: {error}"
        )
        return Outcome("failed", reason=named.partition("\n")[0], details=traceback.format_exc())


def _compare(job: Job) -> Outcome:
    cache, options = DiskCache(), dict(job.options)
    for key, blob in (job.baseline or {}).items():
        if not cache.has(key):
            cache.write(key, blob)
    margin = options.pop("margin")
    with job.idea.opened() as idea, job.track.opened() as track:
        idea_fn = get_idea(idea)  # first, since its file may change JAX's settings
        with Bench(track, progress=False, cache=cache, **options) as bench:
            comparison = Comparison(bench, idea_fn, None, None, None, job.seeds, margin)
            fingerprint = comparison.fingerprint()
            if fingerprint == job.known:
                return Outcome("unchanged")
            report = comparison.run(job.idea.label).to_dict()
    report["bench_report"]["fingerprint"] = fingerprint
    shared, size = {}, sum(map(len, (job.baseline or {}).values()))
    if job.baseline is not None:
        for key in bench.store.asked[comparison.baseline.clock] - job.baseline.keys():
            if (found := cache.read(key)) and (size := size + len(found)) <= _MAX_SHARED_BYTES:
                shared[key] = found
    return Outcome("done", report, baseline=shared)


def _follow(parent: psutil.Process) -> None:
    """End with the parent, however it ends."""
    try:
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    finally:
        os._exit(1)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
