"""Speed at a fixed shape, beside each peer in its fastest mode."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median

from .engines import Engine, Settings, start
from .modes import PEERS, for_fixed_shape
from .report import Target, milliseconds
from .subjects import Subject

TURN_SECONDS = 0.15
HEAT_SECONDS = 0.08
HEAT_ROUNDS = 3
# Past this average, the later half of the rounds may be left out: a long run is already steady.
SECONDS_PER_ROUND = 1.5

LEAST_MEAN = 1.2
LEAST_MEAN_AGAINST_MXNET = 2.0
LEAST_ON_ANY_ROW = 0.95
LEAST_BY_MODEL = {"resnet18": 1.5, "resnet50": 1.25}


@dataclass(frozen=True)
class Row:
    subject: Subject
    batch: int
    seconds: float
    peer_seconds: dict[str, float]

    def speed(self, peer: str | None = None) -> float:
        """Relative to `peer`, or else to the fastest."""
        return (self.peer_seconds[peer] if peer else min(self.peer_seconds.values())) / self.seconds

    @property
    def target(self) -> float:
        return LEAST_BY_MODEL.get(self.subject.key, LEAST_ON_ANY_ROW)

    def cells(self, peers: list[str]) -> list[str]:
        times = [self.seconds, *(self.peer_seconds.get(peer) for peer in peers)]
        cells = [
            self.subject.title,
            str(self.batch),
            *(milliseconds(x) if x else "" for x in times),
        ]
        if not self.peer_seconds:
            return [*cells, "", ""]
        missed = ", missed" if self.speed() < self.target else ""
        return [*cells, f"{self.speed():.2f}x", f"{self.target:g}x{missed}"]


def heading(peers: list[str]) -> list[str]:
    return ["Model", "Batch", "predictd", *map(PEERS.__getitem__, peers), "Speed", "Target"]


def take_turns(estimates: dict[Engine, float], seconds: float, rounds: int) -> dict[Engine, float]:
    """Gives each engine's median of its turns' medians. `estimates` only set the runs in a turn."""
    turns: dict[Engine, list[float]] = {engine: [] for engine in estimates}
    spent = 0.0
    for done in range(rounds):
        if done > rounds // 2 and spent > rounds * SECONDS_PER_ROUND:
            break
        for engine, estimate in estimates.items():
            times = engine.ask("run", max(1, round(seconds / estimate)))
            turns[engine].append(median(times))
            spent += sum(times)
    return {engine: median(times) for engine, times in turns.items()}


def fastest_of_each(times: dict[Engine, float]) -> dict[Engine, float]:
    slowest_first = sorted(times, key=times.__getitem__, reverse=True)
    winners = {engine.mode.engine: engine for engine in slowest_first}
    return {engine: times[engine] for engine in times if engine in winners.values()}


def measure(subject: Subject, batch: int, settings: Settings) -> Row:
    modes = for_fixed_shape(subject, batch, settings.threads)
    with start(subject, batch, modes, settings) as engines:
        first = {engine: engine.ask("run", 1)[0] for engine in engines}
        # The winners are timed afresh, so that a lucky heat does not count.
        heats = take_turns(first, HEAT_SECONDS, HEAT_ROUNDS)
        times = take_turns(fastest_of_each(heats), TURN_SECONDS, settings.rounds)
    if settings.is_verbose:
        for engine, seconds in heats.items():
            print(f"{subject.key}: {engine.mode}: {milliseconds(seconds)}", file=sys.stderr)
    own = times.pop(engines[0])
    return Row(subject, batch, own, {engine.mode.engine: x for engine, x in times.items()})


def means(rows: list[Row]) -> Iterator[Target]:
    if speeds := [row.speed() for row in rows if row.peer_seconds]:
        title = f"Against the fastest peer, geometric mean of {len(speeds)} rows"
        yield Target.at_least(title, geometric_mean(speeds), LEAST_MEAN)
    if speeds := [row.speed("mxnet") for row in rows if "mxnet" in row.peer_seconds]:
        title = f"Against MXNet, geometric mean of {len(speeds)} rows"
        yield Target.at_least(title, geometric_mean(speeds), LEAST_MEAN_AGAINST_MXNET)
