"""A real two-node Ray cluster and two real jax.distributed processes, on loopback only."""

import json
import os
import socket
import subprocess
import sys
import types

import pytest
import toy

import jbench
from jbench._campaign.ray_executor import task_resources

RAY_DRIVER = """
import json, os, pathlib, sys, threading
import psutil, ray
from ray.cluster_utils import Cluster
import jbench
sys.path.insert(0, sys.argv[1])
import toy  # the workers cannot import it: it must travel with the job

def killer(base):
    marker = pathlib.Path(MARKER)
    if not marker.exists():
        marker.write_text(psutil.Process().parent().cmdline()[0])
        psutil.Process().parent().kill()
        threading.Event().wait()
    return toy.linear(base)

MARKER = os.path.abspath("killed")
sys.path.remove(sys.argv[1])
node = {"num_cpus": 1, "object_store_memory": 80 * 2**20, "node_ip_address": "127.0.0.1"}
cluster = Cluster()
try:
    for name, extra in (("a", {"include_dashboard": False}), ("b", {})):
        os.environ["JBENCH_CACHE_DIR"] = os.path.abspath(name)
        cluster.add_node(**node, **extra)
    cluster.wait_for_nodes()
    ideas = {"same": toy.identity, "killer": killer, "file": "local/idea.py", "penalty": toy.penalty}
    jbench.campaign(ideas, toy.track, out="out", ray=cluster.address)
finally:
    cluster.shutdown()
"""


@pytest.mark.slow
def test_ray_matches_one_process_when_a_worker_is_killed(tmp_path):
    pytest.importorskip("ray")
    (tmp_path / "local").mkdir()
    (tmp_path / "local/idea.py").write_text(
        "from neighbour import WIDTH\ndef narrow(base):\n    return base.swap(width=WIDTH)\n"
    )
    (tmp_path / "local/neighbour.py").write_text("WIDTH = 2\n")
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "PYTHONPATH": ""}
    # Without this file in its home, Ray asks the clouds' metadata servers where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings["HOME"] = str(tmp_path)
    toy.python("-c", RAY_DRIVER, os.path.dirname(toy.__file__), cwd=tmp_path, **settings)
    board = jbench.Campaign(tmp_path / "out")
    assert board.failures == []
    assert (tmp_path / "killed").read_text().startswith("ray::")
    assert all(any((tmp_path / node).rglob("*.run")) for node in "ab")
    ideas = [toy.identity, toy.linear, lambda base: base.swap(width=2), toy.penalty]
    assert [r.comparison for r in board.results] == [
        jbench.compare(idea, toy.track).comparison for idea in ideas
    ]
    # A clear result finds all of the baseline's runs stored. A close one tunes it further.
    assert toy.bench(board.results[1])["timings"]["baseline"]["runs_trained"] == 0


def test_a_task_takes_one_accelerator_where_there_are_any():
    def ray_with(*resources):
        nodes = [{"Resources": node, "Alive": True} for node in resources]
        return types.SimpleNamespace(nodes=lambda: [*nodes, {"Resources": {"GPU": 1}, "Alive": False}])

    assert task_resources(ray_with({"CPU": 8}, {"CPU": 3})) == ({"num_cpus": 2}, 5)
    request, room = task_resources(ray_with({"CPU": 8}, {"CPU": 8, "GPU": 4}))
    assert (request["num_gpus"], room) == (1, 4)


HOST = """
import json, sys, jax
port, rank = sys.argv[1:]
address = f"127.0.0.1:{port}"
jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)
import jbench, toy
result = jbench.compare(toy.linear, toy.track, cache=rank == "0")
result.save(f"report{rank}.json")
swept = jbench.sweep(None, toy.track, seeds=5, grid=toy.ONE, params=True, cache=False)
bias = float(swept.params[0][4]["Dense_1"]["bias"][0])
found = [result.to_dict(), swept.scores.tolist(), swept.timings["runs_trained"], bias]
open(f"host{rank}.txt", "w").write(json.dumps(found))
"""


@pytest.mark.slow
def test_two_processes_share_the_runs_and_agree(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    hosts = [
        subprocess.Popen([sys.executable, "-c", HOST, port, rank], cwd=tmp_path, env=toy.environment())
        for rank in "01"
    ]
    try:
        assert [host.wait(200) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    first, second = (json.loads((tmp_path / f"host{rank}.txt").read_text()) for rank in "01")
    assert (first.pop(2), second.pop(2)) == (2, 3)
    assert first == second
    assert [path.name for path in tmp_path.glob("*.json")] == ["report0.json"]
    assert jbench.Result(first[0]).to_records() == jbench.compare(toy.linear, toy.track).to_records()
    assert first[1] == toy.scores(seeds=5).tolist()
