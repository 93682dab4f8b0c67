"""`jbench.RayExecutor`: a script's runs as Ray tasks."""

from collections.abc import Callable
from typing import Any

from jbench._campaign.cluster import connect, task_resources


class RayExecutor:
    """An executor for a `Script`, which makes each run a Ray task. It connects when the first run is due.

    Args:
        address: Of the cluster. By default, the one that Ray is connected to, or else as in `ray.init()`.
        options: Those of `ray.remote`, such as `num_gpus=2`. By default a run gets one GPU or TPU where the
            cluster has any, and otherwise up to two cores.

    Example:
        >>> script = jbench.Script(train, executor=jbench.RayExecutor("HEAD:6379", num_gpus=1))
    """

    def __init__(self, address: str | None = None, **options: Any) -> None:
        self._address, self._options = address, options

    def submit(self, function: Callable[..., Any], *arguments: Any) -> "_Task":
        """Start a task, and return its future."""
        ray, _ = connect(self._address)
        usual, _ = task_resources(node["Resources"] for node in ray.nodes() if node["Alive"])
        options = usual | self._options
        if 0 < options.get("num_gpus", 0) < 1:  # JAX would reserve three quarters of the card
            options.setdefault("runtime_env", {"env_vars": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}})
        # With any max_retries but 0, Ray retries a task killed for memory without end.
        task = ray.remote(**{"max_retries": 0} | options)(function)
        return _Task(ray, task.remote(*arguments))


class _Task:
    """Unlike Ray's own future, it ends the task when it is cancelled."""

    def __init__(self, ray: Any, reference: Any) -> None:
        self._ray, self._reference = ray, reference
        self._future = reference.future()

    def done(self) -> bool:
        return self._future.done()

    def result(self) -> Any:
        return self._future.result()

    def cancel(self) -> None:
        self._ray.cancel(self._reference)
