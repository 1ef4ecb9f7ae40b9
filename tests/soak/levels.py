"""What the daemon holds, and whether that has stopped growing."""

import os
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

# Until then caches are filling, and growth says nothing.
MIN_REQUESTS = 100_000


class Level(NamedTuple):
    memory: float  # Resident, in MiB.
    threads: float
    descriptors: float


# By how much the last quarter's median may pass the second's. gRPC's pools add a thread now and
# then, up to their caps, while one lost with each connection or reload would make hundreds.
ALLOWED_GROWTH = Level(memory=8, threads=4, descriptors=4)


def measure(pid: int) -> Level:
    status = Path(f"/proc/{pid}/status").read_text()
    kib, threads = (int(re.findall(rf"{key}:\s*(\d+)", status)[0]) for key in ("VmRSS", "Threads"))
    return Level(kib / 1024, threads, len(os.listdir(f"/proc/{pid}/fd")))


def quarters(samples: Sequence[Level]) -> list[Level]:
    """The medians, which a reload's peak does not move."""
    parts = (samples[len(samples) * n // 4 : len(samples) * (n + 1) // 4] for n in range(4))
    return [Level(*map(statistics.median, zip(*part, strict=True))) for part in parts]


def growth(samples: Sequence[Level]) -> list[str]:
    """What has not levelled off. The first quarter is for warming up."""
    _, second, _, last = quarters(samples)
    return [
        f"{name} grew from {early:.1f} in the second quarter to {late:.1f} in the last"
        for name, early, late, allowed in zip(
            Level._fields, second, last, ALLOWED_GROWTH, strict=True
        )
        if late > early + allowed
    ]
