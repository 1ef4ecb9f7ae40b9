"""The cost of a request itself, and what batching gains."""

from collections.abc import Iterator
from contextlib import ExitStack

from engine.report import Target

from . import models, servers
from .rivals import Tuning
from .run import Run, fastest_of_each, print_figures, tunings_for_load

MANY_CLIENTS = 32
MLP_CLIENTS = 64


def measure_throughput(run: Run) -> Iterator[Target]:
    model = models.trivial(run.new_folder())
    with ExitStack() as stack:
        started = [
            stack.enter_context(servers.start(servers.echo(run.build, model))),
            stack.enter_context(run.predictd(model)),
            *run.start_peers(stack, model, *tunings_for_load(MANY_CLIENTS)),
        ]
        results = run.take_turns([(server, MANY_CLIENTS) for server in started])
    print_figures(f"Trivial model, {MANY_CLIENTS} clients", fastest_of_each(started, results))
    echo, ours = results[:2]
    share = ours.rate / echo.rate
    title = f"Trivial model, {MANY_CLIENTS} clients"
    yield Target(f"{title}: share of the echo server's rate", f"{share:.0%}", "70%", share >= 0.7)
    for peer, best in fastest_of_each(started[2:], results[2:])[:1]:
        yield Target.at_least(f"{title}: against the best peer, {peer}", ours.rate / best.rate, 1.5)


def measure_latency(run: Run) -> Iterator[Target]:
    model = models.trivial(run.new_folder())
    with ExitStack() as stack:
        started = [
            stack.enter_context(servers.start(servers.echo(run.build, model))),
            stack.enter_context(run.predictd(model)),
            *run.start_peers(stack, model, Tuning()),
        ]
        results = run.take_turns([(server, 1) for server in started])
    titles = [server.recipe.title for server in started]
    print_figures("Trivial model, one client", list(zip(titles, results, strict=True)))
    more = (results[1].p50 - results[0].p50) * 1e6
    title = "Trivial model, one client: p50 above the echo server's"
    yield Target(title, f"{more:.0f} µs", "50 µs", more <= 50)


def measure_batching(run: Run) -> Iterator[Target]:
    mlp = models.perceptron(run.new_folder(), models.MLP_WIDTHS)
    with (
        run.predictd(mlp) as batching,
        run.predictd(mlp, "--max-batch-rows", "1") as single,
        run.predictd(models.trivial(run.new_folder())) as trivial,
    ):
        results = run.take_turns([(server, MLP_CLIENTS) for server in (batching, single, trivial)])
    titles = ["Small MLP", "Small MLP, `--max-batch-rows 1`", "Trivial model"]
    print_figures(f"predictd, {MLP_CLIENTS} clients", list(zip(titles, results, strict=True)))
    gain, share = (results[0].rate / other.rate for other in results[1:])
    yield Target(
        f"Small MLP, {MLP_CLIENTS} clients: gain from batching; share of the trivial model's rate",
        f"{gain:.2f}x; {share:.0%}",
        "2x, or 100%",
        gain >= 2 or share >= 1,
    )
