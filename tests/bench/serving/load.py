"""Drives the load generator, and has servers take turns under it."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import median

from engine.engines import end_with_parent

from .servers import Server, ServerError

# Before each turn, uncounted: gRPC's threads doze in a server that has been idle.
WAKING_SECONDS = 0.11


@dataclass(frozen=True)
class Figures:
    rate: float
    p50: float
    p99: float
    cpu: float  # The server's seconds for each request.

    def cells(self) -> list[str]:
        rate = f"{self.rate:,.0f}" if self.rate >= 100 else f"{self.rate:.1f}"
        return [rate, *map(duration, (self.p50, self.p99, self.cpu))]


def duration(seconds: float) -> str:
    for unit, scale in ("ns", 1e9), ("µs", 1e6), ("ms", 1e3):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


@dataclass(frozen=True)
class Load:
    server: Server
    generator: "subprocess.Popen[str]"

    def send(self, seconds: float) -> list[float]:
        """Gives the answers, the seconds, p50 and p99."""
        assert self.generator.stdin
        assert self.generator.stdout
        print(seconds, file=self.generator.stdin, flush=True)
        if not (line := self.generator.stdout.readline()):
            raise ServerError(f"{self.server.recipe.title} failed under load")
        return [float(word) for word in line.split()]

    def turn(self, seconds: float) -> Figures:
        self.send(WAKING_SECONDS)
        before = self.server.cpu_seconds()
        answers, elapsed, p50, p99 = self.send(seconds)
        cpu = sum(used - before.get(pid, 0) for pid, used in self.server.cpu_seconds().items())
        return Figures(answers / elapsed, p50, p99, cpu / answers)


@contextmanager
def connect(build: Path, server: Server, clients: int) -> Iterator[Load]:
    recipe = server.recipe
    with tempfile.TemporaryDirectory() as folder:
        bodies = [Path(folder, name) for name in recipe.model.names]
        for body in bodies:
            body.write_bytes(recipe.wire.body(body.name, recipe.model.data))
        target = [recipe.wire.name, str(recipe.port), recipe.wire.path, str(clients)]
        with subprocess.Popen(
            [build / "tests" / "bin" / "load_generator", *target, *bodies],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            preexec_fn=end_with_parent,
        ) as generator:
            yield Load(server, generator)


def medians(turns: Sequence[Figures]) -> Figures:
    return Figures(*map(median, zip(*map(astuple, turns), strict=True)))


def alternate(players: Sequence[Callable[[], Figures]], rounds: int) -> list[Figures]:
    """Each one's medians. A first round, uncounted, lets compilers and caches warm up."""
    results = [[play() for play in players] for _ in range(rounds + 1)]
    return [medians(turns) for turns in zip(*results[1:], strict=True)]


def take_turns(
    build: Path, cases: Sequence[tuple[Server, int]], seconds: float, rounds: int
) -> list[Figures]:
    """Each case is a server and its number of clients."""
    with ExitStack() as stack:
        loads = [stack.enter_context(connect(build, *case)) for case in cases]
        return alternate([partial(load.turn, seconds) for load in loads], rounds)
