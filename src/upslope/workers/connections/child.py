"""The main function of a local worker process."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import sys
import threading
import time

import psutil

from upslope.imports import kept_for_good


def _die_with(parent: int) -> None:
    """Even after `kill -9` of the parent, and even in the middle of a long episode."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    _exit()


def _exit() -> None:
    if os.name == "posix":
        os.killpg(0, signal.SIGKILL)  # with whatever the environments started
    os._exit(1)


def main(parent: int) -> None:
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    # A batch scheduler signals every process of a job, and the parent needs this one to finish its iteration.
    signal.signal(signal.SIGTERM, lambda *_: None)
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the user's code prints must stay out of the answers
    sys.stdout = sys.stderr

    with kept_for_good():
        from upslope.workers.server import WorkerServer  # slow, so only now that the watch is on

    host = WorkerServer()
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            pickle.dump(host.handle(pickle.load(requests)), answers)
            answers.flush()
    _exit()
