"""`onnxmill keys`. It works on the database, so it needs the service's settings and no key."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onnxmill_cli.serving import PANEL, Data, settings_for
from onnxmill_cli.terminal import lines, print_json, show, table

if TYPE_CHECKING:
    from sqlalchemy import Connection

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True, rich_help_panel=PANEL)

Name = Annotated[str, typer.Argument(help="The key's name, which each of its jobs records.")]


class RoleName(StrEnum):
    read = "read"
    submit = "submit"
    admin = "admin"


@contextmanager
def _transaction(data: Path | None) -> Iterator["Connection"]:
    from onnxmill_service.database.schema import open_database

    with open_database(settings_for(data)).write() as connection:
        yield connection


@app.command(epilog="Example: onnxmill keys create search-ci --role submit --prefix s3://zoo/search/")
def create(
    name: Name,
    role: Annotated[RoleName, typer.Option(help="What the key may do.")] = RoleName.submit,
    prefix: Annotated[list[str] | None, typer.Option(help="Confine the key to this prefix. Repeat for more.")] = None,
    data: Data = None,
) -> None:
    """Make a key and print it. Only its hash is kept, so it cannot be shown again."""
    from onnxmill_service.access.keys import create_key

    with _transaction(data) as connection:
        secret = create_key(connection, name, role.value, prefix or [])
    typer.echo(secret)


@app.command("list", epilog="Example: onnxmill keys list --json")
def list_all(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False, data: Data = None) -> None:
    """List the keys, without their secrets."""
    from onnxmill_service.access.keys import list_keys

    with _transaction(data) as connection:
        keys = list_keys(connection)
    if as_json:
        print_json(keys)
        return
    rows = [
        (key.name, key.role, lines(key.prefixes or ["all"]), f"{key.created_at:%F}", "yes" if key.revoked_at else "")
        for key in keys
    ]
    show(table(["Name", "Role", "Prefixes", "Made", "Revoked"], rows))


@app.command(epilog="Example: onnxmill keys revoke search-ci")
def revoke(name: Name, data: Data = None) -> None:
    """Refuse a key from now on. Jobs that it has already sent still run."""
    from onnxmill_service.access.keys import REMEMBERED_SECONDS, revoke_key

    with _transaction(data) as connection:
        revoke_key(connection, name)
    time.sleep(REMEMBERED_SECONDS)  # so that every API process refuses the key once this has returned
    typer.echo(f"The key {name!r} is revoked.")
