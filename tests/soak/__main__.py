"""Keeps a daemon under mixed traffic while its models' files change, and checks every answer.

Exits with 1 on a wrong answer, a lost request, a counter that is off, or if memory, threads or
descriptors keep growing. Time in which it is stopped, together with its daemon, does not count.
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import levels
from .ledger import ABANDONED, ABSENT, INVALID, OK
from .run import Options, Soak

_MAX_FAULTS_SHOWN = 10
_LOG_LINES_SHOWN = 20


def positive(word: str) -> float:
    if not (number := float(word)) > 0:
        raise ValueError(word)
    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=positive, default=20, help="how long to run (20)")
    add("--cores", type=positive, default=math.inf, help="cores to keep busy, on average (all)")
    add("--seed", type=int, default=0, help="of the inputs and the changes (0)")
    return parser.parse_args()


def print_counts(title: str, counts: Mapping[str, float]) -> None:
    print(f"\n{title}")
    for name, count in counts.items():
        print(f"{count:12,.0f}  {name}")


def print_traffic(soak: Soak) -> None:
    ledger, total = soak.ledger, soak.metrics.total
    requests = {
        "answered, and checked": ledger.total(OK),
        "shapes among those": len(ledger.shapes),
        "refused for a wrong shape, as they should be": ledger.total(INVALID),
        "refused while their model was removed": ledger.total(ABSENT),
        "abandoned by their client": ledger.total(ABANDONED),
    }
    print_counts(f"Requests to {len(soak.models)} models, on {soak.cores_used:.2f} cores", requests)
    print_counts("Kinds of request, and changes to files", dict(sorted(ledger.events.items())))
    counters = {
        "loads": total("predictd_model_loads_total", result="ok"),
        "failed loads": total("predictd_model_loads_total", result="failed"),
        "requests answered": total("predictd_requests_total", status=OK),
        "runs": total("predictd_batch_size_count"),
        "requests dropped as cancelled": total("predictd_refusals_total", reason="cancelled"),
        "requests dropped as late": total("predictd_refusals_total", reason="deadline"),
        "plans evicted": total("predictd_plan_cache_evictions_total"),
    }
    print_counts("The daemon's counters, without those of versions that have gone", counters)


def print_levels(soak: Soak) -> None:
    rows = dict(zip(["before", "after"], soak.at_rest, strict=False))
    if len(soak.samples) >= 4:
        medians = {f"quarter {n}": x for n, x in enumerate(levels.quarters(soak.samples), 1)}
        peak = levels.Level(*map(max, zip(*soak.samples, strict=True)))
        rows = {"before": rows["before"], **medians, "peak": peak, **rows}
    print(f"\n{'':12}{'MiB':>12}{'threads':>12}{'descriptors':>12}")
    for name, level in rows.items():
        print(f"{name:12}{level.memory:12.1f}{level.threads:12.0f}{level.descriptors:12.0f}")
    if not soak.is_long_enough:
        print(f"Growth is not judged on fewer than {levels.MIN_REQUESTS:,} answers.")


def main() -> int:
    arguments = parse_arguments()
    minutes_shown = 0

    def is_over(seconds: float) -> bool:
        nonlocal minutes_shown
        if seconds // 60 > minutes_shown:
            minutes_shown += 1
            answers, memory = soak.ledger.total(OK), soak.samples[-1].memory
            print(f"{minutes_shown} min: {answers:,} answers, {memory:.1f} MiB", file=sys.stderr)
        return bool(seconds >= 60 * arguments.minutes)

    with tempfile.TemporaryDirectory(prefix="predictd-soak-") as folder:
        soak = Soak(Path(folder), Options(cores=arguments.cores, seed=arguments.seed))
        soak.run(is_over)
    print_traffic(soak)
    print_levels(soak)
    if faults := soak.ledger.faults[:_MAX_FAULTS_SHOWN]:
        print(
            "\nThe daemon's log ends:", *soak.daemon.log.splitlines()[-_LOG_LINES_SHOWN:], sep="\n"
        )
    print("\nFAILED" if faults else "\nPassed", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
