"""What was asked of the daemon, what it may answer, and what it did."""

import enum
import functools
import itertools
import threading
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from harness import Metrics
from harness.oracle import TOLERANCE

from .clock import Clock
from .formats import Array, Weights
from .networks import Network

OK, INVALID = "OK", "INVALID_ARGUMENT"
ABANDONED, ABSENT = "abandoned", "absent"
_STATUSES_OF_ABSENCE = {"NOT_FOUND", "UNAVAILABLE"}


class Role(enum.Enum):
    STEADY = "steady"  # Its files never change, so whatever it leaks adds up.
    OVERWRITTEN = "overwritten"  # Reloaded in place. No client gives up, so its counters are exact.
    VERSIONED = "versioned"  # Its versions come and go, and their counters with them.


@dataclass(frozen=True)
class Release:
    version: int
    seed: int  # Of its weights.


@dataclass(eq=False)
class Model:
    network: Network
    role: Role
    # Each is listed before its files are written.
    releases: list[Release] = field(default_factory=lambda: [Release(version=1, seed=0)])
    # The latest that has answered. No request that is sent later may get an older one.
    newest_seen: int = 0
    # Goes up before its folder is removed, and again once it is back in service.
    comings_and_goings: int = 0

    @property
    def name(self) -> str:
        return f"{self.network.name}-{self.role.value}"


@dataclass(frozen=True, eq=False)
class Question:
    id: str
    model: Model
    x: Array
    is_valid: bool
    # How things stood when it was sent.
    oldest_release: int
    comings_and_goings: int
    time: float
    pauses: int

    def __str__(self) -> str:
        return f"request {self.id} to {self.model.name} with the shape {self.x.shape}"


@dataclass(frozen=True)
class Answer:
    id: str
    model: str
    version: int
    y: Array


@functools.lru_cache(maxsize=64)
def weights_of(network: Network, seed: int) -> Weights:
    return network.weights(seed)


def agrees(found: Array, expected: Array) -> bool:
    if found.shape != expected.shape:
        return False
    limit = TOLERANCE * np.abs(expected).max(initial=0)
    return bool((np.abs(found - expected) <= limit).all())


class Ledger:
    """Each open question must be closed once: answered, failed or abandoned. Thread-safe."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._ids = itertools.count()
        self._open: set[Question] = set()
        self.outcomes = Counter[tuple[Model, str]]()
        self.events = Counter[str]()
        self.shapes: set[tuple[Network, tuple[int, ...]]] = set()
        self.faults: list[str] = []

    def note(self, event: str) -> None:
        with self._lock:
            self.events[event] += 1

    def open(self, model: Model, x: Array, is_valid: bool = True) -> Question:
        state = model.newest_seen, model.comings_and_goings, self._clock.now(), self._clock.pauses()
        with self._lock:
            question = Question(str(next(self._ids)), model, x, is_valid, *state)
            self._open.add(question)
        return question

    def _close(self, question: Question, outcome: str) -> None:
        with self._lock:
            self._open.remove(question)
            self.outcomes[question.model, outcome] += 1

    def answered(self, question: Question, answer: Answer) -> None:
        self._close(question, OK)
        model = question.model
        if (answer.id, answer.model) != (question.id, model.name) or not question.is_valid:
            self.faults.append(f"{question} got the reply {answer.id} of {answer.model}")
            return
        x = question.x.astype(np.float64)
        for index in range(question.oldest_release, len(model.releases)):
            release = model.releases[index]
            if release.version != answer.version:
                continue
            weights = weights_of(model.network, release.seed)
            if agrees(answer.y, model.network.reference(weights, x)):
                with self._lock:
                    model.newest_seen = max(model.newest_seen, index)
                    self.shapes.add((model.network, x.shape))
                return
        allowed = model.releases[question.oldest_release :]
        self.faults.append(
            f"{question} got a wrong answer from version {answer.version}; expected {allowed}"
        )

    def failed(self, question: Question, status: str, message: str) -> None:
        model = question.model
        moves = question.comings_and_goings
        if status == INVALID and not question.is_valid:
            self._close(question, INVALID)
        elif status in _STATUSES_OF_ABSENCE and (
            moves % 2 == 1 or moves != model.comings_and_goings
        ):
            self._close(question, ABSENT)
        elif status == "UNAVAILABLE" and question.pauses != self._clock.pauses():
            self._close(question, ABANDONED)  # gRPC's client timed out while it was connecting.
        else:
            self._close(question, status)
            self.faults.append(f"{question} failed with {status}: {message}")

    def abandoned(self, question: Question) -> None:
        self._close(question, ABANDONED)

    def check_for_lost(self, patience: float) -> None:
        since = self._clock.now() - patience
        with self._lock:
            self.faults += [f"{one} was lost" for one in self._open if one.time <= since]

    def total(self, outcome: str) -> int:
        with self._lock:
            return sum(count for (_, kind), count in self.outcomes.items() if kind == outcome)

    def miscounts(self, model: Model, metrics: Metrics) -> list[str]:
        """Where the counters of a daemon at rest differ from what the clients saw."""
        own = [sample for sample in metrics.samples if sample.labels.get("model") == model.name]
        problems = [
            f"{sample.name} of {model.name} is {sample.value:g} at rest"
            for sample in own
            if sample.name in ("predictd_queue_requests", "predictd_queue_bytes") and sample.value
        ]
        if model.role is Role.VERSIONED:
            return problems
        counted = {
            sample.labels["status"]: int(sample.value)
            for sample in own
            if sample.name == "predictd_requests_total"
        }
        seen = {status: self.outcomes[model, status] for status in (OK, INVALID)}
        abandoned = self.outcomes[model, ABANDONED]
        # An abandoned request may have been answered, dropped, or never received.
        if (
            any(counted.get(status, 0) < count for status, count in seen.items())
            or sum(counted.values()) > sum(seen.values()) + abandoned
            or not counted.keys() <= {OK, INVALID, "CANCELLED", "DEADLINE_EXCEEDED"}
        ):
            problems.append(
                f"{model.name} counted {counted}; its clients saw {seen} and abandoned {abandoned}"
            )
        return problems
