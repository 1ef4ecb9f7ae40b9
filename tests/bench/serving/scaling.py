"""Ten times the clients, the models or a graph's nodes, and what each then costs."""

import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from engine.report import Target

from . import models, servers
from .load import duration
from .models import Model
from .protocols import load_models
from .run import Run, print_figures

MOST_GROWTH = 1.5
CLIENTS = 32
MODELS = 100
NODES = 1000


def growth(measure: str, few: float, many: float) -> Target:
    result = f"{many / few:.2f}x ({duration(few)}, then {duration(many)})"
    return Target(measure, result, f"{MOST_GROWTH}x", 0 < many <= few * MOST_GROWTH)


def measure_clients(run: Run) -> Iterator[Target]:
    counts = [CLIENTS, 10 * CLIENTS]
    with run.predictd(models.trivial(run.new_folder())) as server:
        few, many = run.take_turns([(server, count) for count in counts])
    print_figures("Trivial model", [(f"{counts[0]} clients", few), (f"{counts[1]} clients", many)])
    yield growth("Ten times the clients: CPU a request", few.cpu, many.cpu)


def seconds_to_start(run: Run, subjects: list[Model]) -> list[float]:
    """Beyond what a start with the trivial model takes."""

    def once(model: Model) -> float:
        with run.predictd(model) as server:
            return server.seconds_to_answer

    subjects = [models.trivial(run.new_folder()), *subjects]
    rounds = [[once(model) for model in subjects] for _ in range(run.rounds)]
    least, *times = map(median, zip(*rounds, strict=True))
    return [seconds - least for seconds in times]


def seconds_to_load_each(run: Run, repository: Model) -> float:
    """By one call for each, as a controller would."""
    first, *rest = repository.names
    flags = ["--model-control-mode", "explicit", "--load-model", first]
    with servers.start(
        servers.predictd(run.build, replace(repository, names=[first]), *flags)
    ) as it:
        began = time.perf_counter()
        load_models(it.recipe.port, rest)
        return (time.perf_counter() - began) / len(rest)


def measure_models(run: Run) -> Iterator[Target]:
    """Requests go to each model in turn."""
    model, counts = models.perceptron(run.new_folder(), [16, 16]), [MODELS, 10 * MODELS]
    repositories = [models.repository_of(model, run.new_folder(), count) for count in counts]
    with run.predictd(repositories[0]) as small, run.predictd(repositories[1]) as large:
        few, many = run.take_turns([(small, CLIENTS), (large, CLIENTS)])
    rows = [(f"{counts[0]} models", few), (f"{counts[1]:,} models", many)]
    print_figures(f"One small layer, {CLIENTS} clients", rows)
    yield growth("Ten times the models: CPU a request", few.cpu, many.cpu)
    rounds = [[seconds_to_load_each(run, each) for each in repositories] for _ in range(3)]
    loads = map(median, zip(*rounds, strict=True))
    yield growth("Ten times the models: time to load one by name", *loads)


def measure_nodes(run: Run) -> Iterator[Target]:
    counts = [NODES, 10 * NODES]
    chains = [models.perceptron(run.new_folder(), [16] * (count // 2 + 1)) for count in counts]
    with (
        run.predictd(models.trivial(run.new_folder())) as trivial,
        run.predictd(chains[0]) as short,
        run.predictd(chains[1]) as long,
    ):
        least, few, many = run.take_turns([(trivial, 1), (short, 1), (long, 1)])
    rows = [(f"{counts[0]:,} nodes", few), (f"{counts[1]:,} nodes", many)]
    print_figures("A chain of small layers, one client", rows)
    costs = ((x.cpu - least.cpu) / count for x, count in zip((few, many), counts, strict=True))
    yield growth("Ten times the nodes: CPU a node", *costs)
    starts = (x / count for x, count in zip(seconds_to_start(run, chains), counts, strict=True))
    yield growth("Ten times the nodes: time a node to the first answer", *starts)
