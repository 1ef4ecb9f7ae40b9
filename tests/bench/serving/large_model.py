"""ResNet-50: what the server adds to the engine's time, its copies of the input, and its start."""

import os
import random
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import mean, median

import numpy as np
from engine import engines
from engine.report import Target, print_heading, print_row
from engine.store import Store
from engine.subjects import ROOT, SUBJECTS

from . import load, models, rivals, servers
from .load import Figures, duration
from .run import Run, fastest_of_each, print_figures, tunings_for_load

TURN_SECONDS = 1.0
CLIENTS = 16
ENGINE_BATCHES = [1, 8]
MARK = 0x3F123456  # As in copy_counter.cc.
MEGABYTE = 1e6


def resnet50(run: Run) -> models.Model:
    rivals.install(run.build, "engine-venv", ROOT / "tests/bench/engine/requirements.txt")
    return models.resnet50(Store(run.build))


def engine_turn(engine: engines.Engine, batch: int) -> Figures:
    seconds = mean(engine.ask("run", max(1, round(TURN_SECONDS / engine.ask("run", 1)[0]))))
    return Figures(batch / seconds, seconds, seconds, 0)


def measure_rate(run: Run) -> Iterator[Target]:
    model = resnet50(run)
    settings = engines.Settings(Store(run.build), [], len(os.sched_getaffinity(0)), 1, False)
    with ExitStack() as stack:
        ours = stack.enter_context(run.predictd(model))
        busy = [ours, *run.start_peers(stack, model, *tunings_for_load(max(ENGINE_BATCHES)))]
        cases = [(ours, 1), *((server, CLIENTS) for server in busy)]
        loads = [stack.enter_context(load.connect(run.build, *case)) for case in cases]
        players = [partial(each.turn, TURN_SECONDS) for each in loads]
        for batch in ENGINE_BATCHES:
            (engine,) = stack.enter_context(
                engines.start(SUBJECTS["resnet50"], batch, [], settings)
            )
            players.append(partial(engine_turn, engine, batch))
        results = load.alternate(players, run.rounds)
    rows = fastest_of_each(busy, results[1 : len(cases)])
    print_figures(f"ResNet-50, {CLIENTS} clients", [*rows, ("predictd, one client", results[0])])
    alone = results[len(cases) :]
    for batch, figures in zip(ENGINE_BATCHES, alone, strict=True):
        print_row([f"The engine alone, batch {batch}", *figures.cells()[:2], "", ""])
    share = results[1].rate / max(figures.rate for figures in alone)
    title = f"ResNet-50, {CLIENTS} clients: share of the engine's best rate"
    yield Target(title, f"{share:.0%}", "95%", share >= 0.95)


def count_copies(run: Run, model: models.Model, clients: int) -> float:
    counter = run.new_folder() / "counter"
    counter.write_bytes(bytes(8))
    preload = str(run.build / "tests" / "bin" / "libcopy_counter.so")
    environment = {"LD_PRELOAD": preload, "COPY_COUNTER": str(counter)}
    marked = replace(model, data=np.full(model.data.shape, MARK, np.uint32).view(np.float32))
    with servers.start(
        replace(servers.predictd(run.build, model), environment=environment)
    ) as server:
        server = replace(server, recipe=replace(server.recipe, model=marked))
        with load.connect(run.build, server, clients) as traffic:
            traffic.send(TURN_SECONDS)  # So that the joined shapes are planned.
            before = int(np.fromfile(counter, np.uint64)[0])
            answers = traffic.send(TURN_SECONDS)[0]
    return (int(np.fromfile(counter, np.uint64)[0]) - before) / answers / model.data.nbytes


def measure_copies(run: Run) -> Iterator[Target]:
    """gRPC's own is the one that turns its buffers into a message."""
    model = resnet50(run)
    for clients, title in (1, "one client"), (CLIENTS, f"{CLIENTS} clients"):
        copies = round(count_copies(run, model, clients), 1)
        if copies < 1:
            raise servers.ServerError("the counter did not even see gRPC's copy")
        measure = f"ResNet-50, {title}: copies of the input after gRPC's"
        yield Target(measure, f"{copies - 1:.1f}", "1", copies <= 2)


def measure_start(run: Run) -> Iterator[Target]:
    mxnet = resnet50(run)
    assert mxnet.onnx
    ours = {"predictd, MXNet's files": mxnet, "predictd, ONNX": replace(mxnet, path=mxnet.onnx)}
    starts: dict[str, list[tuple[float, int]]] = {}
    for turn in range(run.rounds):
        # The order changes, since memory that the last server has just freed is quicker to touch.
        keys = [*ours, *run.peers]
        for key in random.Random(turn).sample(keys, len(keys)):
            with ExitStack() as stack:
                if server := (
                    stack.enter_context(run.predictd(ours[key], title=key))
                    if key in ours
                    else run.start_peer(stack, key, mxnet, rivals.Tuning())
                ):
                    seen = server.seconds_to_answer, server.resident_bytes()
                    starts.setdefault(server.recipe.title, []).append(seen)
    seconds = {title: median(time for time, _ in seen) for title, seen in starts.items()}
    memory = {title: median(size for _, size in seen) / MEGABYTE for title, seen in starts.items()}
    print_heading(["ResNet-50", "Start to first answer", "Resident memory"])
    for title in sorted(starts, key=seconds.__getitem__):
        print_row([title, duration(seconds[title]), f"{memory[title]:.0f} MB"])

    slowest, largest = max(map(seconds.pop, ours)), max(map(memory.pop, ours))
    limit = 3 * mxnet.onnx.stat().st_size / MEGABYTE + 60
    title = "ResNet-50, start to first answer"
    yield Target(title, duration(slowest), "1 s", slowest < 1)
    yield Target(f"{title}: memory", f"{largest:.0f} MB", f"{limit:.0f} MB", largest < limit)
    if seconds:
        yield Target.at_least(f"{title}: against the best peer", min(seconds.values()) / slowest, 1)
