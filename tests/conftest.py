import os

import pytest
from hypothesis import settings

from jbench._support.machine import collect_seldom

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
# Idle BLAS threads spin on the other worker's core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The tracks are tiny, so nearly all the time is compilation. CI turns this off for tests that train long.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# Before anything is collected, so that no test or process of one writes into the user's history.
os.environ["JBENCH_HISTORY"] = "off"
collect_seldom()


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    """All workers share one cache, so that a baseline trains once, and never touch the user's."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    os.environ["JBENCH_CACHE_DIR"] = str(shared / "runs")


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JBENCH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
