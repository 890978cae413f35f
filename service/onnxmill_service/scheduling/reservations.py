"""The names that publishing jobs hold, so that two of them never look at and write to one place at once.

A job takes its names with its intent, and keeps them through crashes and outages until it ends.
"""

from collections.abc import Collection

from sqlalchemy import Connection, select

from onnxmill_service.database.connections import upsert
from onnxmill_service.database.tables import jobs, reservations
from onnxmill_service.errors import DestinationBusy


def reserve(connection: Connection, job_id: str, uris: Collection[str]) -> None:
    """Take all the names, or raise. They are sorted, so that two transactions cannot deadlock."""
    rows = [{"uri": uri, "job_id": job_id} for uri in sorted(uris)]
    connection.execute(upsert(connection, reservations).on_conflict_do_nothing(), rows)
    held = connection.scalars(select(reservations.c.uri).where(reservations.c.job_id == job_id))
    if taken := set(uris).difference(held):
        raise DestinationBusy(f"Another job is publishing to {min(taken)}.")


def holders_states(connection: Connection, job_id: str, uris: Collection[str]) -> set[str]:
    """Return the states of the other jobs that hold any of the names."""
    holders = select(jobs.c.state).join_from(reservations, jobs).where(reservations.c.uri.in_(uris))
    return set(connection.scalars(holders.where(jobs.c.id != job_id)))
