"""Measures the engine beside ONNX Runtime, OpenVINO and MXNet, and exits with 1 on a missed target.

Each engine runs in a process of its own, on the same weights, inputs and number of threads. They
take turns, so that a noisy machine is equally unkind to all, and their answers must agree first.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from . import chart, shapes, speed
from .engines import Settings, start
from .modes import PEERS
from .report import Target, describe_peer, describe_processor, print_heading, print_row
from .store import Store
from .subjects import SUBJECTS, Subject

# Each has the model that it measures.
SHAPE_MEASURES = {
    "new-sizes": (shapes.measure_new_sizes, "lffd-head"),
    "memory": (shapes.measure_memory, "lffd-head"),
    "reshape": (shapes.measure_reshaping, "resnet50"),
}
MEASURES = ["speed", *SHAPE_MEASURES]


def positive(word: str) -> int:
    if (number := int(word)) < 1:
        raise ValueError(word)
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench engine", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    add("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    add("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="may be none")
    add("--batches", nargs="+", type=positive, default=[1, 8])
    add(
        "--measures",
        nargs="*",
        choices=[*MEASURES, "profile"],
        default=MEASURES,
        help="by default all but profile, which times predictd's steps; none only makes the models",
    )
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=positive, default=9, help="how many turns each engine has")
    add("--chart", type=Path, metavar="FILE", help="draw the speeds as SVG")
    add("--verbose", action="store_true", help="show each mode's time and error")
    arguments = parser.parse_args()
    if arguments.chart and "speed" not in arguments.measures:
        parser.error("--chart needs the measure 'speed'")
    return arguments


def make_subjects(keys: list[str], batches: list[int], store: Store) -> Iterator[Subject]:
    for subject in map(SUBJECTS.__getitem__, keys):
        if not store.make_model(subject):
            print(f"No model corpus, so {subject.key} is left out; set PREDICTD_TEST_DATA.")
            continue
        for batch in batches:
            store.make_inputs(subject, batch)
        yield subject


def print_profile(subject: Subject, batch: int, settings: Settings) -> None:
    with start(subject, batch, [], settings) as (engine,):
        runs = max(settings.rounds, round(1 / min(engine.ask("run", 2))))
        print(f"\n{subject.key}, batch {batch}:\n{engine.ask_for_text('profile', runs)}", end="")


def print_speeds(cases: list[tuple[Subject, int]], settings: Settings) -> list[speed.Row]:
    print_heading(speed.heading(settings.peers))
    rows = []
    for subject, batch in cases:
        rows.append(speed.measure(subject, batch, settings))
        print_row(rows[-1].cells(settings.peers))
    return rows


def measure_shapes(
    names: list[str], subjects: list[Subject], settings: Settings
) -> Iterator[Target]:
    for name, (measure, key) in SHAPE_MEASURES.items():
        if name in names and SUBJECTS[key] in subjects:
            yield from measure(SUBJECTS[key], settings)


def main() -> int:
    arguments = parse_arguments()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    store = Store(arguments.build.resolve())
    settings = Settings(
        store, arguments.peers, arguments.threads, arguments.rounds, arguments.verbose
    )
    subjects = list(make_subjects(arguments.models, arguments.batches, store))
    cases = list(product(subjects, arguments.batches))
    peers = ", ".join(describe_peer(peer, store) for peer in settings.peers) or "no peers"
    print(f"{describe_processor()}, {settings.threads} threads; {peers}")

    if "profile" in arguments.measures:
        for subject, batch in cases:
            print_profile(subject, batch, settings)
    rows = print_speeds(cases, settings) if "speed" in arguments.measures else []
    if arguments.chart:
        arguments.chart.write_text(chart.draw(rows))
    targets = [*speed.means(rows), *measure_shapes(arguments.measures, subjects, settings)]
    if targets:
        print_heading(["Measure", "Result", "Target"])
    for target in targets:
        print_row(target.cells())
    is_fast = all(row.speed() >= row.target for row in rows if row.peer_seconds)
    return 0 if is_fast and all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
