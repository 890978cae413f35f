"""PostgreSQL as clouds run it: a primary with a standby, and behind a pooler."""

import shutil
import subprocess
from contextlib import suppress
from urllib.parse import quote

import psycopg

from tests.support.servers import HOST, Postgres, Server, eventually, find_program


class PostgresPair:
    """A primary and its streaming standby. It can stand for a `Postgres` in a deployment, whose URL names both."""

    def __init__(self):
        self.primary = Postgres()
        self.standby = Postgres(password=self.primary.password)
        self._hosts = ",".join(f"{HOST}:{server.port}" for server in (self.primary, self.standby))
        shutil.rmtree(self.standby.folder / "data")
        subprocess.run(["cp", "-a", self.primary.folder / "data", self.standby.folder], check=True)
        for server, other in ((self.primary, self.standby), (self.standby, self.primary)):
            server.command += ["-c", f"primary_conninfo={other.url()}", "-c", "wal_keep_size=256"]
            server.command += ["-c", "wal_retrieve_retry_interval=200"]

    def __enter__(self):
        self.primary.start()
        self._start_standby()
        return self

    def __exit__(self, *_):
        self.standby.__exit__()
        self.primary.__exit__()

    def url(self, database="postgres"):
        return f"postgresql://{self.primary.user}:{quote(self.primary.password, safe='')}@{self._hosts}/{database}"

    def new_database(self):
        return self.url(self.primary.new_database().rpartition("/")[2])

    def stop(self, how=None):
        return self.primary.stop(how)

    def start(self):
        return self.primary.start()

    def fail_over(self):
        """Promote the standby, losing no commit. The old primary comes back at its address, and only reads."""
        eventually(lambda: run_sql(self.primary, "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"))
        self.primary.stop()
        self.primary, self.standby = self.standby, self.primary
        run_sql(self.primary, "SELECT pg_promote()")
        self._start_standby()

    def _start_standby(self):
        (self.standby.folder / "data" / "standby.signal").touch()
        self.standby.start()


def run_sql(server, statement):
    with psycopg.connect(server.url(), autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class PgBouncer(Server):
    """In transaction mode, with one session for all the clients of a database."""

    def __init__(self, postgres):
        super().__init__(find_program("pgbouncer"))
        self.postgres = postgres
        (self.folder / "users").write_text(f'"{postgres.user}" "{postgres.password}"\n')
        (self.folder / "ini").write_text(
            f"[databases]\n* = host={HOST} port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        self.configure("ini", **self.unprivileged())

    def in_front_of(self, url):
        return url.replace(f":{self.postgres.port}/", f":{self.port}/")

    def is_ready(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.in_front_of(self.postgres.url())):
            return True
        return False
