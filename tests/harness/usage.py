"""What a running daemon takes of the machine, and a cap on its memory.

Most of a sanitized daemon's memory is the sanitizer's, so that is neither checked nor capped.
"""

import os
import re
import resource
from pathlib import Path

from harness.daemon import Daemon
from harness.sanitizers import IS_SANITIZED


def _status_bytes(daemon: Daemon, name: str) -> int:
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.findall(rf"{name}:\s*(\d+) kB", status)[0]) * 1024


def assert_peak_memory_under(daemon: Daemon, limit: float) -> None:
    peak = _status_bytes(daemon, "VmHWM")
    assert IS_SANITIZED or peak < limit, f"{peak:,} bytes were resident"


def cpu_seconds(daemon: Daemon) -> float:
    user, system = Path(f"/proc/{daemon.process.pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cap_memory(daemon: Daemon, growth: int) -> None:
    """Allocations fail once it has mapped `growth` bytes more, whether or not it touches them."""
    if IS_SANITIZED:
        return
    cap = _status_bytes(daemon, "VmData") + growth
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (cap, cap))
