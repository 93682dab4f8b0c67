"""Waiting for what another process does. The limit only keeps a test that fails from hanging."""

import contextlib
import time

import psutil


def eventually(is_true):
    deadline = time.monotonic() + 300
    while not is_true() and time.monotonic() < deadline:
        time.sleep(0.01)
    return is_true()


def have_ended(processes):
    return eventually(lambda: not any(map(is_alive, processes)))


def is_alive(process):
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
