import gc
import os

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
# Idle BLAS threads spin on the other worker's core, and tracing makes many objects that are not garbage.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(50_000, 20, 20)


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
