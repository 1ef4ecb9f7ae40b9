"""One soak: starts the daemon and the clients, watches them, and gives the verdict."""

import functools
import math
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import Daemon, Metrics
from harness.daemon import PATIENCE_SECONDS

from . import levels
from .clients import Client
from .clock import Clock, Pace
from .ledger import OK, Ledger, Model, Role
from .networks import NETWORKS, write
from .publisher import POLL_SECONDS, Publisher, files_of, folder_of

_FLAGS = {
    "--repository-poll-secs": POLL_SECONDS,
    # Few, so that the caches are soon full and evicting.
    "--max-cached-plans": 16,
    # No timeout may clear away what a client left behind, or end a call during a pause.
    "--transfer-timeout-secs": 86400,
    "--idle-timeout-secs": 86400,
}
_SESSIONS = [
    *[Client.unary] * 2,
    Client.stream,
    *[Client.rest] * 2,
    Client.misbehave,
    Client.watch,
]
_TICK_SECONDS = 0.05


@dataclass(frozen=True)
class Options:
    cores: float = math.inf
    seed: int = 0
    settling: float = PATIENCE_SECONDS  # For the daemon to notice that the last clients have gone.


class Soak:
    """Fills `repository`. After `run`, the ledger has the faults."""

    def __init__(self, repository: Path, options: Options) -> None:
        self._repository = repository
        self._options = options
        self._is_ending = False
        self.clock = Clock()
        self.ledger = Ledger(self.clock)
        self.models = [Model(network, role) for network in NETWORKS for role in Role]
        for model in self.models:
            write(folder_of(repository, model), files_of(model))
        self.daemon = Daemon(repository, *(f"{flag}={value}" for flag, value in _FLAGS.items()))
        self.samples: list[levels.Level] = []
        self.at_rest: list[levels.Level] = []  # Before the clients came, and after they went.
        self.metrics = Metrics("")
        self.cores_used = 0.0

    @property
    def is_long_enough(self) -> bool:
        return self.ledger.total(OK) >= levels.MIN_REQUESTS

    def run(self, is_over: Callable[[float], bool]) -> None:
        """Until the first fault, or until `is_over`, which gets the seconds so far."""
        try:
            with self.daemon:
                self.at_rest.append(self._measure())
                self._drive(is_over)
                if not self.ledger.faults:
                    self._check_at_rest()
        except AssertionError as error:  # It did not start or stop cleanly. The log follows.
            self.ledger.faults.append(str(error).partition(":\n")[0])
        if self.is_long_enough:
            self.ledger.faults += levels.growth(self.samples)
        if "still in flight" in self.daemon.log:
            self.ledger.faults.append("the daemon had requests in flight after its clients went")

    def _measure(self) -> levels.Level:
        return levels.measure(self.daemon.process.pid)

    def _is_sound(self) -> bool:
        if (code := self.daemon.process.poll()) is not None:
            self.ledger.faults.insert(0, f"the daemon ended with {code}")
        self.ledger.check_for_lost(PATIENCE_SECONDS)
        return not self.ledger.faults

    def _drive(self, is_over: Callable[[float], bool]) -> None:
        pace = Pace(self.clock, self.daemon.process.pid, self._options.cores)
        threads = self._start_threads(pace)
        start = self.clock.now()
        try:
            while not is_over(self.clock.now() - start):
                if not self._is_sound():
                    return
                pace.adjust()
                self.cores_used = pace.cores_used()
                self.samples.append(self._measure())
                time.sleep(_TICK_SECONDS)
        finally:
            self._is_ending = True
            pace.release()

        def have_ended() -> bool:
            return not self._is_sound() or not any(thread.is_alive() for thread in threads)

        if not self.clock.wait_until(have_ended, 2 * PATIENCE_SECONDS):
            self.ledger.faults.append("a client is still waiting")

    def _start_threads(self, pace: Pace) -> list[threading.Thread]:
        def may_go() -> bool:
            pace.await_turn()
            return not self._is_ending

        def repeat(session: Callable[[], None]) -> None:
            try:
                while may_go():
                    session()
            except Exception:
                self.ledger.faults.append(traceback.format_exc())

        seeds = np.random.SeedSequence(self._options.seed).spawn(len(_SESSIONS) + 2)
        random, *randoms = map(np.random.default_rng, seeds)
        prober, *clients = (
            Client(self.daemon, self.ledger, self.models, own, may_go) for own in randoms
        )
        publisher = Publisher(self._repository, self.ledger, prober, random, self.clock)
        sessions = [
            functools.partial(session, client)
            for session, client in zip(_SESSIONS, clients, strict=True)
        ]
        sessions.append(functools.partial(publisher.change_one, self.models))
        threads = [threading.Thread(target=repeat, args=[one], daemon=True) for one in sessions]
        for thread in threads:
            thread.start()
        return threads

    def _check_at_rest(self) -> None:
        problems: list[str] = []

        def is_settled() -> bool:
            before, after = self.at_rest[0], self._measure()
            self.at_rest[1:] = [after]
            problems[:] = []
            if after.descriptors > before.descriptors:
                problems.append(
                    f"{after.descriptors} descriptors are open at rest, and {before.descriptors} "
                    "were at the start"
                )
            self.metrics = self.daemon.metrics()
            for model in self.models:
                problems.extend(self.ledger.miscounts(model, self.metrics))
            return not problems

        self.ledger.check_for_lost(patience=0)
        self.clock.wait_until(is_settled, self._options.settling)
        self.ledger.faults += problems
