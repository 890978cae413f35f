"""Random models through every step that edits, with verification off and onnxruntime as the judge.

    python -m benchmarks.fuzz [--jobs 50000] [--seed 0]
    python -m benchmarks.fuzz --show SEED [--steps JSON]

It exits with 1 if it finds a fault. `--show` prints a seed's model as text, and with `--steps` the result.
"""

import argparse
import json
import math
import resource
import sys
import time
from collections import Counter

import onnx

from tests.fuzzing.campaign import Shares, Tally, Trials, fuzz


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=50_000, help="how many results to judge")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop sooner, after this long")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--verified", type=float, default=Shares.verified, help="the share of right jobs to verify")
    parser.add_argument("--edges-verified", type=float, default=1, help="the same, of those that differ on an edge")
    parser.add_argument("--show", type=int, metavar="SEED")
    parser.add_argument("--steps", type=json.loads, metavar="JSON")
    arguments = parser.parse_args()
    shares = Shares(arguments.verified, arguments.edges_verified)
    if arguments.show is not None:
        trials = Trials(arguments.show, shares)
        print(onnx.printer.to_text(trials.transform(arguments.steps) if arguments.steps else trials.model.proto))
        return
    total, seed, deadline = Tally(), arguments.seed, time.monotonic() + 60 * arguments.minutes
    tallies = fuzz(range(seed, seed + arguments.jobs), shares)
    for tally in tallies:
        total.add(tally)
        seed += 1
        for finding in tally.findings:
            print(finding, flush=True)
        if total.counts["judged"] >= arguments.jobs or time.monotonic() > deadline:
            break
    tallies.close()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"seeds {arguments.seed} to {seed - 1}, in {usage.ru_utime + usage.ru_stime:.0f} CPU seconds")
    print("; ".join(f"{name}: {count:,}" for name, count in total.counts.items()))
    print(f"faults: {dict(Counter(finding.kind for finding in total.findings)) or 'none'}")
    sys.exit(bool(total.findings))


if __name__ == "__main__":
    main()
