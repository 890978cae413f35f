"""Runs jobs through faults on real processes, and lists the breaches. Run as `python -m benchmarks.faults`."""

import argparse
import math
import tempfile
from pathlib import Path

from tests.faults.harness import LEASE_SECONDS, run_faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--lease-seconds", type=int, default=LEASE_SECONDS, help="raise it on a busy machine")
    parser.add_argument("--minutes", type=float, default=math.inf, help="deal no more faults after this long")
    parser.add_argument("--local", action="store_true", help="use SQLite and a folder instead of servers")
    folder = Path(tempfile.mkdtemp(prefix="onnxmill-faults-"))
    print(f"The processes' logs are in {folder}.")
    findings = run_faults(folder, **vars(parser.parse_args()), announce=lambda name: print(name, flush=True))
    print(f"\n{findings.faults.total()} faults: {dict(sorted(findings.faults.items()))}")
    print(f"{findings.outcomes.total()} jobs: {dict(findings.outcomes)}")
    print(f"{findings.reads} reads of results whose jobs were under way")
    print(*findings.timeouts, f"{len(findings.timeouts)} timeouts of the harness", sep="\n")
    print(*findings.breaches, f"{len(findings.breaches)} breaches", sep="\n")
    raise SystemExit(bool(findings.breaches))


if __name__ == "__main__":
    main()
