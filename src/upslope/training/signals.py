"""Ctrl-C and SIGTERM end a run between iterations, where its state is whole. A second signal ends it anywhere."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_REASONS: dict[int, str] = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}
_GRACE_SECONDS = 3.0  # after a second signal, to save the policy and return


@dataclass
class _Watch:
    patient: bool
    received: list[str] = field(default_factory=list)
    deferring: bool = False
    raised: bool = False

    def handle(self, number: int, frame: Any) -> None:
        if self.patient and self.received:
            return
        self.received.append(_REASONS[number])
        if len(self.received) > 1 or not self.deferring:
            self.raised = True
            raise KeyboardInterrupt


_active: list[tuple[_Watch, contextlib.ExitStack]] = []  # the outermost block's, if there is one


@contextlib.contextmanager
def watched(patient: bool = False) -> Iterator[list[str]]:
    """A list that gains a stop reason on each signal, which also raises KeyboardInterrupt unless it is `deferred`.

    If SIGTERM was the cause, that leaves the block as SystemExit(143). A `patient` block heeds one signal only.
    """
    if threading.current_thread() is not threading.main_thread():
        yield []
        return
    if _active:
        yield _active[0][0].received
        return
    watch = _Watch(patient)
    try:
        with contextlib.ExitStack() as stack:
            hooks = contextlib.ExitStack()
            if not patient:
                stack.enter_context(_watchdog(hooks))
            stack.enter_context(hooks)
            hooks.callback(_active.clear)
            _active.append((watch, hooks))
            hooks.enter_context(_handling(watch))
            yield watch.received
    except (KeyboardInterrupt, Exception):
        if not watch.raised:
            raise
        # The compiler, for one, swallows a KeyboardInterrupt and then fails in some other way.
        raise (SystemExit(143) if watch.received[0] == "terminated" else KeyboardInterrupt()) from None


@contextlib.contextmanager
def deferred() -> Iterator[list[str]]:
    """As `watched`, but the first signal only joins the list."""
    with watched() as received:
        if threading.current_thread() is not threading.main_thread():
            yield received
            return
        watch = _active[0][0]
        before, watch.deferring = watch.deferring, True
        try:
            with _handling(watch):  # again, since Ray and some simulators set handlers as they start
                yield received
        finally:
            watch.deferring = before


@contextlib.contextmanager
def _handling(watch: _Watch) -> Iterator[None]:
    previous = {number: signal.signal(number, watch.handle) for number in _REASONS}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextlib.contextmanager
def _watchdog(hooks: contextlib.ExitStack) -> Iterator[None]:
    """Python runs no handler while a kernel runs, but it does write each signal's number to a wake-up socket."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    previous = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    hooks.callback(signal.set_wakeup_fd, previous)
    left = threading.Event()

    def listen() -> None:
        numbers: list[int] = []
        with reader:
            while len(numbers) < 2 and (byte := reader.recv(1)) not in (b"", b"\0"):
                numbers += [number for number in byte if number in _REASONS]
                with contextlib.suppress(OSError):
                    os.write(previous, byte)  # an event loop may have been listening
            if not left.wait(_GRACE_SECONDS):
                with contextlib.suppress(OSError):
                    cursor = b"\x1b[?25h" if os.isatty(2) else b""  # the progress display hides it
                    os.write(2, cursor + b"\nupslope: ended by a second signal; what was saved is whole\n")
                os._exit(128 + numbers[0])

    threading.Thread(target=listen, name="upslope-signals", daemon=True).start()
    try:
        yield
    finally:
        left.set()
        with writer, contextlib.suppress(OSError):
            writer.send(b"\0")  # closing is not enough while a forked process holds a copy


def _unhook() -> None:
    """A forked environment gets the terminal's Ctrl-C too, which must not count as a second one."""
    if _active:
        _active[0][1].close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unhook)
