"""Measures the daemon beside other model servers and a bare gRPC echo, and exits with 1 on a miss.

One load generator drives them all over loopback, on the same cores. They take turns, so that a
noisy machine is equally unkind to all, and their answers are checked first.
"""

import argparse
import os
import signal
import sys
import tempfile
from pathlib import Path

# gRPC's handlers for fork can crash a child before it executes its program.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
os.environ["MXNET_SUBGRAPH_VERBOSE"] = "0"

from engine.report import describe_processor, print_heading, print_row

from serving import large_model, scaling, small_models
from serving.rivals import RIVALS
from serving.run import Run

MEASURES = {
    "throughput": small_models.measure_throughput,
    "latency": small_models.measure_latency,
    "batching": small_models.measure_batching,
    "resnet": large_model.measure_rate,
    "copies": large_model.measure_copies,
    "start": large_model.measure_start,
    "clients": scaling.measure_clients,
    "models": scaling.measure_models,
    "nodes": scaling.measure_nodes,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev bench server", description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    add("--measures", nargs="+", choices=MEASURES, default=list(MEASURES))
    add("--peers", nargs="*", choices=RIVALS, default=list(RIVALS), help="may be none")
    add("--rounds", type=int, default=9, help="how many turns each server has")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    print(f"{describe_processor()}, {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(arguments.build.resolve(), Path(scratch), arguments.peers, arguments.rounds)
        targets = [target for name in arguments.measures for target in MEASURES[name](run)]
    print_heading(["Measure", "Result", "Target"])
    for target in targets:
        print_row(target.cells())
    return 0 if all(target.is_met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
