"""Ctrl-C and SIGTERM end a run between iterations, where its state is whole."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_REASONS = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}


@contextlib.contextmanager
def deferred() -> Iterator[list[str]]:
    """A list that gains a stop reason on a signal. A second signal raises KeyboardInterrupt at once."""
    received: list[str] = []

    def handle(number: int, frame: Any) -> None:
        received.append(_REASONS[signal.Signals(number)])
        if len(received) > 1:
            raise KeyboardInterrupt

    ours = _REASONS if threading.current_thread() is threading.main_thread() else {}
    previous = {number: signal.signal(number, handle) for number in ours}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
