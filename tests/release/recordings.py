"""The recorded releases, one folder for each under `data/`, and how a deployment's contents are kept there."""

import base64
import json
import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg

from tests.support.servers import ROOT, clean_environment, find_program

DATA = Path(__file__).parent / "data"
RELEASES = sorted(path.name for path in DATA.glob("*") if path.is_dir())
DATABASES = ("sqlite", "postgresql")
ROOT_MARK = "@ROOT@"
"""Stands for the folder or the bucket of the deployment."""


def describe_surface(python=sys.executable, checkout=ROOT):
    command = [python, "-P", Path(__file__).with_name("surface.py"), checkout]
    return json.loads(subprocess.run(command, env=clean_environment(), stdout=subprocess.PIPE, check=True).stdout)


def read(release, name, root="s3://bucket"):
    text = (DATA / release / name).read_text().replace(ROOT_MARK, root)
    return json.loads(text) if name.endswith(".json") else text


def write(release, name, content, root=None, depth=2):
    """JSON gets a line for each entry of its top `depth` levels, which keeps it both short and searchable."""
    text = _json_lines(content, depth) + "\n" if name.endswith(".json") else content
    if root:
        text = re.sub(rf"\b{re.escape(socket.gethostname())}(?=:\d)", "host", text.replace(root, ROOT_MARK))
    (DATA / release / name).parent.mkdir(parents=True, exist_ok=True)
    (DATA / release / name).write_text(text)


def _json_lines(value, depth):
    if not (depth and value and isinstance(value, dict)):
        return json.dumps(value)
    return "{\n" + ",\n".join(f"{json.dumps(k)}: {_json_lines(v, depth - 1)}" for k, v in value.items()) + "\n}"


def _sqlite(mill):
    (mill.folder / ".onnxmill").mkdir(exist_ok=True)
    return closing(sqlite3.connect(mill.folder / ".onnxmill" / "onnxmill.db"))


def dump_database(mill):
    if mill.is_local:
        with _sqlite(mill) as connection:
            return "\n".join(connection.iterdump()) + "\n"
    command = [find_program("pg_dump"), "--inserts", "--no-owner", mill.environment["ONNXMILL_DATABASE_URL"]]
    lines = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    # Settings and psql's commands would tie the dump to one version of PostgreSQL.
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "SET ", "\\")))


def dump_files(mill):
    store = ".onnxmill/store" if mill.is_local else "store"
    names = [f"{top}/{name}" for top in ("zoo", "out", store) for name in mill.names_under(f"{mill.root}/{top}")]
    contents = {name: mill.get(f"{mill.root}/{name}") for name in names}
    return {
        "text": {name: data.decode() for name, data in contents.items() if name.endswith(".json")},
        "base64": {name: base64.b64encode(data).decode() for name, data in contents.items() if name[-5:] != ".json"},
    }


def restore(release, database, mill):
    """Give a deployment that has not started the database and the files that the release left."""
    sql, files = (read(release, f"{database}/{name}", mill.root) for name in ("database.sql", "files.json"))
    if mill.is_local:
        with _sqlite(mill) as connection:
            connection.executescript(sql)
    else:
        with psycopg.connect(mill.environment["ONNXMILL_DATABASE_URL"]) as connection:
            connection.execute(sql)
    for form, decode in (("text", str.encode), ("base64", base64.b64decode)):
        for name, content in files[form].items():
            mill.put(decode(content), f"{mill.root}/{name}")
