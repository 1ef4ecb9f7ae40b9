"""Markdown for docs/performance.md."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .modes import PEERS
from .store import Store


@dataclass(frozen=True)
class Target:
    measure: str
    result: str
    target: str
    is_met: bool

    @staticmethod
    def at_least(measure: str, speed: float, least: float) -> "Target":
        return Target(measure, f"{speed:.2f}x", f"{least:g}x", speed >= least)

    def cells(self) -> list[str]:
        return [self.measure, self.result, self.target + ("" if self.is_met else ", missed")]


def milliseconds(seconds: float) -> str:
    decimals = 2 if seconds < 0.01 else 1 if seconds < 0.1 else 0
    return f"{seconds * 1e3:.{decimals}f} ms"


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(cells: list[str]) -> None:
    print()
    print_row(cells)
    print("|---" * len(cells) + "|", flush=True)


def describe_processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    vectors = [name for name in ("avx2", "avx512f") if name in fields.get("flags", "").split()]
    return f"{fields.get('model name', 'unknown processor')} ({', '.join(vectors)})"


def describe_peer(peer: str, store: Store) -> str:
    script = f"from importlib.metadata import version; print(version({peer!r}))"
    version = subprocess.check_output([store.python_with(peer), "-c", script], text=True)
    return f"{PEERS[peer]} {version.strip()}"
