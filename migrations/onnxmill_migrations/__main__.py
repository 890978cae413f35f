"""`python -m onnxmill_migrations "Add a table"` writes the migration from the newest one to the declared tables."""

import subprocess
import sys
import tempfile

from alembic import command
from alembic.script import ScriptDirectory

from onnxmill_service.database.connections import Database
from onnxmill_service.database.schema import alembic_config, migrate


def write_migration(message: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        database = Database(f"sqlite:///{folder}/schema.db")
        migrate(database)
        with database.write() as connection:
            config = alembic_config(connection)
            scripts = ScriptDirectory.from_config(config)
            number = int(scripts.get_current_head() or 0) + 1
            command.revision(config, message, autogenerate=True, rev_id=f"{number:04}")
    subprocess.run([sys.executable, "-m", "ruff", "format", scripts.versions], check=True)


if __name__ == "__main__":
    write_migration(sys.argv[1])
