"""What all the measures of one run share."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from engine.report import print_heading, print_row

from . import load, rivals, servers
from .load import Figures
from .models import Model
from .rivals import Tuning
from .servers import Server, ServerError

TURN_SECONDS = 0.3


@dataclass(frozen=True)
class Run:
    build: Path
    scratch: Path
    peers: list[str]
    rounds: int

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @contextmanager
    def predictd(self, model: Model, *flags: str, title: str = "predictd") -> Iterator[Server]:
        with servers.start(servers.predictd(self.build, model, *flags, title=title)) as server:
            yield server

    def start_peers(self, stack: ExitStack, model: Model, *tunings: Tuning) -> list[Server]:
        started = (
            self.start_peer(stack, key, model, tuning)
            for tuning in tunings
            for key in list(self.peers)
        )
        return [server for server in started if server]

    def start_peer(self, stack: ExitStack, key: str, model: Model, tuning: Tuning) -> Server | None:
        """One that cannot be installed or started is left out from then on."""
        try:
            recipe = rivals.recipe_for(key, self.build, self.scratch, model, tuning)
            return stack.enter_context(servers.start(recipe))
        except (ServerError, OSError, subprocess.CalledProcessError) as error:
            print(f"\n`{key}` is left out: {error}", *getattr(error, "__notes__", []), sep="\n")
            self.peers.remove(key)
            return None

    def take_turns(self, cases: Sequence[tuple[Server, int]]) -> list[Figures]:
        return load.take_turns(self.build, cases, TURN_SECONDS, self.rounds)


def tunings_for_load(batch: int) -> list[Tuning]:
    return [Tuning(), Tuning(batch=batch), Tuning(workers=rivals.CORES)]


def fastest_of_each(
    started: Sequence[Server], results: Sequence[Figures]
) -> list[tuple[str, Figures]]:
    """By title, the fastest first."""
    ranked = sorted(zip(started, results, strict=True), key=lambda pair: pair[1].rate)
    fastest = {server.recipe.title: figures for server, figures in ranked}
    return sorted(fastest.items(), key=lambda row: -row[1].rate)


def print_figures(heading: str, rows: Sequence[tuple[str, Figures]]) -> None:
    print_heading([heading, "Requests/s", "p50", "p99", "Server CPU a request"])
    for title, figures in rows:
        print_row([title, *figures.cells()])
