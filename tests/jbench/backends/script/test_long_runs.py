"""Logs, signals and workers."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import toy
import waiting

import jbench

pytestmark = pytest.mark.slow
FEW = "seeds=2, grid={'lr': [0.01]}, baseline_grid={'lr': [0.01]}"


@pytest.mark.parametrize("way", ["function", "command", "worker"])
def test_each_runs_output_goes_to_its_log(project, way, capfd):
    top = "import logging\nlog = logging.Logger('own')"
    body = "log.handlers = log.handlers or [logging.StreamHandler()]\nprint('out', seed)\nlog.error(act)"
    project.trainer(body, top)
    result = project.compare(project.script(way))
    folder = Path(project.runs(result)["logs"]).expanduser()
    assert "\n  logs " in str(result)
    [log] = folder.glob("*idea-seed1-*.log")
    assert log.read_text().startswith("out 1\ngelu\n")
    assert (len(list(folder.iterdir())), *capfd.readouterr()) == (4, "", "")


HANGS = """
if (seed, act) == (1, "gelu") and not os.path.exists("go"):
    import subprocess, threading
    try:
        forever = [sys.executable, "-Sc", "import threading; threading.Event().wait()"]
        helper = subprocess.Popen(forever, start_new_session=True).pid if __name__ == "__main__" else ""
        with open("pids", "w") as pipe:
            pipe.write(f"{os.getpid()} {helper}")
        threading.Event().wait()
    except KeyboardInterrupt:
        level = 99
"""
COMMAND = "[sys.executable, '-S', 'trainer.py', '{seed}', '{lr}', '{act}']"
POOL = "executor=ProcessPoolExecutor(1, multiprocessing.get_context('fork'))"


def driver_of(script, options=FEW):
    return (
        "import multiprocessing, signal, sys, jbench, trainer\n"
        "from concurrent.futures import ProcessPoolExecutor\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"script = jbench.Script({script}, defaults={{'act': 'relu'}})\n"
        f"print(jbench.compare({{'act': 'gelu'}}, script, {options}))"
    )


def stopped_midway(number):
    """Sends the driver a signal while a run hangs, and waits for that run's processes to end."""
    os.mkfifo("pids")
    with subprocess.Popen(
        [sys.executable, "driver.py"], stderr=subprocess.DEVNULL, process_group=0
    ) as driver:
        family = [psutil.Process(int(pid)) for pid in Path("pids").read_text().split()]
        send = os.killpg if number == signal.SIGINT else os.kill  # as a terminal does, and as `kill` does
        send(driver.pid, number)
    try:
        assert waiting.have_ended(family)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)  # an executor's idle workers
    Path("go").touch()
    return driver.returncode


@pytest.mark.parametrize(
    ("train", "number"),
    [
        ("trainer.train", signal.SIGINT),
        ("trainer.train", signal.SIGTERM),
        (COMMAND, signal.SIGINT),
        (COMMAND, signal.SIGKILL),
        (f"{COMMAND}, {POOL}", signal.SIGKILL),
    ],
)
def test_a_signal_ends_the_children_and_loses_no_finished_run(project, train, number):
    project.trainer(HANGS)
    project.write("driver.py", driver_of(f"{train}, trust_stored=True"))
    assert stopped_midway(number) in (-number, 128 + number)
    assert "1 made, 3 reused" in toy.python("driver.py").stdout


def test_a_killed_win_resumes_although_its_module_notes_the_time(project):
    top = "import datetime, time\nSTART = time.time(), time.perf_counter(), datetime.datetime.now()"
    project.trainer(f"print(START)\n{HANGS.replace('(1, ', '(5, ')}", top)
    project.write("driver.py", driver_of("trainer.train", FEW.replace("seeds=2", "seeds=6")))
    stopped_midway(signal.SIGKILL)
    printed = toy.python("driver.py").stdout
    assert "idea better" in printed and "3 made, 9 reused" in printed  # with a check of each arm
    assert "12 made, 0 reused" in toy.python("driver.py").stdout


@pytest.mark.parametrize("train", ["trainer.train", COMMAND])
def test_a_log_that_cannot_be_written(project, train):
    project.trainer("print(20_000 * 'x')")
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (19_000, 19_000))\n"
    project.write("driver.py", limit + driver_of(train))
    last_line = toy.python("driver.py", check=False).stderr.splitlines()[-1]
    assert "InputError: A run's log or its temporary files cannot be written: File too large" in last_line


CELL = f"""
import dataclasses, functools, jbench

@functools.cache
def data():
    return 2.0

@dataclasses.dataclass
class Model:
    gain: float

def train(seed, lr, model=Model(1.0)):
    return dict(val=data() * model.gain + seed, test=data() * model.gain + 2 * seed)

print(jbench.compare(dict(model=Model(0.5)), jbench.Script(train), workers=2, {FEW}).comparison.delta_mean)
"""


def test_a_function_with_no_file_works_in_workers(project):
    assert toy.python("-c", CELL).stdout == "-1.0\n"


def test_a_worker_that_dies_is_reported(project):
    project.trainer("os._exit(0)")
    with pytest.raises(jbench.UserCodeError, match="ended its process before it returned"):
        project.compare(project.script("worker"))
