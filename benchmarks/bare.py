"""The least that Celery and FastAPI can do, as baselines. They find their servers as the service does."""

import os
from functools import cache

from celery import Celery
from fastapi import FastAPI
from kombu.transport import sqlalchemy as sql_transport
from sqlalchemy import Engine, create_engine, text

SQL_BROKER_POLL_SECONDS = 0.1
"""Kombu's own second would flatter the service."""

api = FastAPI()


@cache
def engine() -> Engine:
    return create_engine(os.environ["BARE_DATABASE_URL"], isolation_level="AUTOCOMMIT", pool_size=10)


@api.get("/v1/jobs/{job_id}")
def read_one_row(job_id: str) -> dict[str, str]:
    with engine().connect() as connection:
        row = connection.execute(text("SELECT id, state, source FROM jobs WHERE id = :id"), {"id": job_id}).one()
    return row._asdict()


def echoing_app(broker: str, backend: str) -> Celery:
    sql_transport.Transport.polling_interval = SQL_BROKER_POLL_SECONDS
    app = Celery("bare", broker=broker, backend=backend)

    @app.task(name="echo", shared=False)
    def echo(value: int) -> int:
        return value

    return app


if __name__ == "__main__":
    echoing_app(os.environ["BARE_BROKER"], os.environ["BARE_BACKEND"]).worker_main(
        ["worker", "--pool=threads", "--loglevel=info", "--without-gossip", "--without-mingle", "--without-heartbeat"]
    )
