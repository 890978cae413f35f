"""Holds every opset adapter and built-in rule against onnxruntime. Run as `python -m benchmarks.sweep`."""

import argparse
import time
from collections import Counter

from tests.sweep.adapter_cases import GROUPS
from tests.sweep.harness import sweep
from tests.sweep.rule_cases import RULES

FAMILIES = {**GROUPS, "rules": RULES}


def sweep_group(group: str, seed: int) -> Counter[str]:
    tally: Counter[str] = Counter()
    for case in (case for family in FAMILIES[group] for case in family):
        findings = sweep(case, seed)
        tally.update(findings.counts, cases=1, faults=len(findings.faults))
        if findings.faults:
            print(case, *findings.faults, sep="\n    ", flush=True)
    return tally


def show(name: str, tally: Counter[str]) -> None:
    figures = (f"{tally[key]:9,} {key}" for key in ("cases", "results", "refusals", "comparisons", "faults"))
    print(f"{name:15}", *figures, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FAMILIES, default=list(FAMILIES), metavar="GROUP")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    for group in arguments.only:
        total += (tally := sweep_group(group, arguments.seed))
        show(group, tally)
    show("all", total)
    print(f"{time.process_time():.0f} s of CPU")
    raise SystemExit(bool(total["faults"]))


if __name__ == "__main__":
    main()
