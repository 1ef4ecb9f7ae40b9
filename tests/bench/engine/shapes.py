"""What a change of shape costs, in time and in memory."""

import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from .engines import Engine, Settings, launch, start
from .modes import FOR_CHANGING_SIZES, PEERS, PREDICTD
from .report import Target, milliseconds
from .subjects import Subject

SIZES_PER_TURN = 3
MOST_OF_WARM_TIME = 1.1
MOST_OF_MEMORY = 1.1


def new_sizes(subject: Subject, count: int) -> list[tuple[int, ...]]:
    """Of about the usual area. No height or width comes twice, or is the usual one."""
    channels, height, width = subject.shape
    steps = [(i // 2 + 1) * 3 * (-1) ** i for i in range(count)]
    random.Random(0).shuffle(steps)
    return [(1, channels, height + i, round(height * width / (height + i))) for i in steps]


def time_sizes(engine: Engine, shapes: list[tuple[int, ...]]) -> list[float]:
    """Leaves out the first, which finds the processor's caches full of another engine's data."""
    return [engine.ask("shape", *shape)[0] for shape in shapes][1:]


def measure_new_sizes(subject: Subject, settings: Settings) -> Iterator[Target]:
    shapes = new_sizes(subject, SIZES_PER_TURN * settings.rounds)
    with start(subject, 1, FOR_CHANGING_SIZES, settings) as engines:
        ours, *peers = engines
        times: dict[str, list[float]] = {str(engine.mode): [] for engine in engines}
        warm = []
        for turn in (shapes[i :: settings.rounds] for i in range(settings.rounds)):
            for engine in [*peers, ours]:
                times[str(engine.mode)] += time_sizes(engine, turn)
            warm += time_sizes(ours, turn)
    new = times[str(ours.mode)]
    if settings.is_verbose:
        for mode, seconds in times.items():
            print(f"{subject.key}: {mode}: {milliseconds(median(seconds))}", file=sys.stderr)

    title = f"{subject.title} with a new image size on every call"
    ratio = median(x / y for x, y in zip(new, warm, strict=True))
    result = f"{milliseconds(median(new))}, and {milliseconds(median(warm))} warm: {ratio:.2f}x"
    yield Target(title, result, f"Under {MOST_OF_WARM_TIME}x", ratio <= MOST_OF_WARM_TIME)
    for peer in settings.peers:
        best = min(median(times[str(x.mode)]) for x in peers if x.mode.engine == peer)
        speed = best / median(new)
        result = f"{milliseconds(best)}: {speed:.2f}x"
        yield Target(f"The same, against {PEERS[peer]}", result, "Over 1x", speed > 1)


@contextmanager
def start_at(shape: tuple[int, ...], subject: Subject, settings: Settings) -> Iterator[Engine]:
    """predictd, having seen no shape but this one."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "data.npy"), np.ones(shape, np.float32))
        with launch(PREDICTD, subject, Path(folder), settings) as engine:
            engine.ask("run", 3)
            yield engine


def measure_memory(subject: Subject, settings: Settings) -> Iterator[Target]:
    # Small images, which are quick to run and leave little for a leak to hide behind.
    sizes = list(product(range(64, 144, 2), range(64, 164, 2)))
    shapes = [(1, subject.shape[0], *size) for size in sizes]
    with start_at(shapes[-1], subject, settings) as engine:
        alone = engine.resident_bytes()
    random.Random(0).shuffle(shapes)
    with start_at(shapes[0], subject, settings) as engine:
        for shape in shapes[1:]:
            engine.ask("shape", *shape)
        after = engine.resident_bytes()
        plans, plan_bytes, limit = engine.ask("plans")
    allowed = MOST_OF_MEMORY * alone + limit
    yield Target(
        f"Resident memory after {len(shapes):,} shapes of {subject.title}",
        f"{after / 2**20:.0f} MiB, with {plans:.0f} plans cached in {plan_bytes / 2**20:.0f} MiB; "
        f"{alone / 2**20:.0f} MiB after the largest alone",
        f"Under {allowed / 2**20:.0f} MiB",
        after <= allowed,
    )


def measure_reshaping(subject: Subject, settings: Settings) -> Iterator[Target]:
    channels, height, width = subject.shape
    new_shapes: dict[str, list[tuple[int, ...]]] = {
        "image size": [(1, channels, height - i, width + i) for i in range(1, 16)],
        "batch size": [(rows, *subject.shape) for rows in range(3, 18)],
    }
    title = f"Reshaping {subject.title} to a"
    with start(subject, 1, [], settings) as (engine,):
        cached = median(engine.ask("cached", 20_000)[0] for _ in range(5))
        yield Target(
            f"{title} cached shape", f"{cached * 1e6:.2f} µs", "Under 10 µs", cached < 1e-5
        )
        for kind, shapes in new_shapes.items():
            pairs = [
                (engine.ask("reshape", *shape)[0], median(engine.ask("run", 3))) for shape in shapes
            ]
            planning, inference = (median(times) for times in zip(*pairs, strict=True))
            share = planning / inference
            result = f"{milliseconds(planning)}: {share:.1%} of one inference"
            yield Target(f"{title} new {kind}", result, "Under 15%", share < 0.15)
