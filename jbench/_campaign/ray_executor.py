"""`jbench.RayExecutor`: the runs of a script, or the jobs of a campaign, as Ray tasks."""

import logging
from collections.abc import Callable
from typing import Any

from jbench._support.errors import InputError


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

    def submit(self, function: Callable[..., Any], *arguments: Any) -> "RayTask":
        """Start a task, and return its future."""
        ray, _ = connect(self._address)
        usual, _ = task_resources(ray)
        options = usual | self._options
        if 0 < options.get("num_gpus", 0) < 1:  # JAX would reserve three quarters of the card
            options.setdefault("runtime_env", {"env_vars": {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}})
        # With any max_retries but 0, Ray retries a task killed for memory without end.
        task = ray.remote(**{"max_retries": 0} | options)(function)
        return RayTask(ray, task.remote(*arguments))


class RayTask:
    """Unlike Ray's own future, it ends the task when it is cancelled."""

    def __init__(self, ray: Any, reference: Any) -> None:
        self._ray, self._reference = ray, reference
        self.future = reference.future()

    def done(self) -> bool:
        return self.future.done()

    def result(self) -> Any:
        return self.future.result()

    def cancel(self, force: bool = False) -> None:
        self._ray.cancel(self._reference, force=force)


def task_resources(ray: Any) -> tuple[dict[str, Any], int]:
    """What one task asks for, and how many fit at once: one accelerator each, or else up to two cores."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    for kind, request in (("GPU", {"num_gpus": 1}), ("TPU", {"resources": {"TPU": 1}})):
        if count := int(sum(node.get(kind, 0) for node in nodes)):
            # A process of its own for each task, so that the accelerator is free afterwards.
            return {**request, "num_cpus": 0, "max_calls": 1}, count  # type: ignore[dict-item]
    cores = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    each = min([2, *cores])
    return {"num_cpus": each}, max(1, sum(count // each for count in cores))


def connect(address: str | None) -> tuple[Any, bool]:
    """The `ray` module, and whether this call has connected it. With no address, Ray finds or starts one."""
    try:
        import ray
    except ImportError as error:
        raise InputError('A cluster needs Ray: pip install "ray>=2.40"') from error
    if ray.is_initialized():
        return ray, False
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, OSError) as error:
        raise InputError(
            f"No Ray cluster answers at {address!r}: {error} Start one with ray start --head."
        ) from error
    return ray, True
