"""What the benchmarks of the service share: a deployment on real processes, and a line for each target."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from typing import Any

from tests.support.deployments import Deployment
from tests.support.servers import Postgres, Redis, S3Server

Json = dict[str, Any]


@contextmanager
def deployment(local: bool, **options: Any) -> Iterator[Deployment]:
    with ExitStack() as stack:
        servers = None if local else [stack.enter_context(server()) for server in (Postgres, Redis, S3Server)]
        yield stack.enter_context(Deployment(stack.enter_context(tempfile.TemporaryDirectory()), servers, **options))


def seconds_between(start: str, end: str) -> float:
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def verdict(met: bool, figures: str) -> bool:
    print(f"{'met   ' if met else 'MISSED'} {figures}", flush=True)
    return met


def run_parts(description: str | None, parts: Mapping[str, Callable[[bool], Iterable[bool]]]) -> None:
    """Run the part that the command line names, or all, and exit with 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--local", action="store_true", help="use SQLite and a folder instead of servers")
    arguments = parser.parse_args()
    chosen = [parts[arguments.part]] if arguments.part else parts.values()
    verdicts = [met for part in chosen for met in part(arguments.local)]
    sys.exit(not all(verdicts))
