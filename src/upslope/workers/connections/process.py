"""A worker in a local process.

It is a new interpreter, spoken to over its standard streams. Forking a process that has threads is unsafe,
and `multiprocessing`'s spawn would run the user's main script a second time.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading

from upslope.workers.server import ONE_THREAD, WorkerLostError

_COMMAND = (
    "import sys; sys.path[:] = sys.argv[2:]; from upslope.workers.connections.child import main; main(int(sys.argv[1]))"
)

_NEW_PROCESS_GROUP = 0x200  # Windows has no sessions, but sends no Ctrl-C to a group made with this flag


class ProcessConnection:
    def __init__(self, replacement: bool = False) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _COMMAND, str(os.getpid()), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD,
            start_new_session=True,  # Ctrl-C is the parent's to handle
            creationflags=_NEW_PROCESS_GROUP if sys.platform == "win32" else 0,
        )
        self._timed_out, self._killing = False, threading.Lock()

    def call(self, request: bytes, timeout: float) -> bytes:
        process, timer = self._process, threading.Timer(min(timeout, threading.TIMEOUT_MAX), self._time_out)
        assert process.stdin
        assert process.stdout
        timer.start()
        try:
            pickle.dump(request, process.stdin)
            process.stdin.flush()
            answer: bytes = pickle.load(process.stdout)
            return answer
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.kill()
            why = f"gave no answer in {timeout:g} s" if self._timed_out else f"died with code {process.returncode}"
            raise WorkerLostError(why) from None
        finally:
            timer.cancel()

    def _time_out(self) -> None:
        self._timed_out = True
        self.kill()

    def kill(self) -> None:
        """End the process, and any that its environments started."""
        with self._killing:
            if self._process.returncode is not None:  # once it has been waited for, its id may be another's
                return
            if os.name == "posix":
                with contextlib.suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.wait()

    def close(self) -> None:
        self.kill()
        for stream in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                assert stream
                stream.close()
