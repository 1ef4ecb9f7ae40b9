"""Time that stands still while the process is stopped, and a limit on the processor time used."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

# Somebody reads the clock many times a second, so a longer gap means that nobody could.
_PAUSE_SECONDS = 5


class Clock:
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last = time.monotonic()
        self._seconds = 0.0
        self._pauses = 0

    def now(self) -> float:
        with self._lock:
            previous, self._last = self._last, time.monotonic()
            if self._last - previous < _PAUSE_SECONDS:
                self._seconds += self._last - previous
            else:
                self._pauses += 1
            return self._seconds

    def pauses(self) -> int:
        self.now()
        return self._pauses

    def wait_until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether the condition came true in time."""
        deadline = self.now() + seconds
        while not condition():
            if self.now() > deadline:
                return False
            time.sleep(0.02)
        return True


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Pace:
    """Holds all clients back at once while this process and the daemon have had more than `cores`.

    In between they run flat out, so requests still queue and race.
    """

    def __init__(self, clock: Clock, daemon_pid: int, cores: float) -> None:
        self._clock = clock
        self._pids = os.getpid(), daemon_pid
        self._cores = cores
        self._start = clock.now(), self._used()
        self._may_go = threading.Event()

    def _used(self) -> float:
        return sum(map(processor_seconds, self._pids))

    def cores_used(self) -> float:
        return (self._used() - self._start[1]) / max(self._clock.now() - self._start[0], 1e-3)

    def adjust(self) -> None:
        if self.cores_used() > self._cores:
            self._may_go.clear()
        else:
            self._may_go.set()

    def release(self) -> None:
        self._may_go.set()

    def await_turn(self) -> None:
        self._may_go.wait()
