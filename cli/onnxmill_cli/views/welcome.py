"""What `onnxmill up` says once it serves."""

import shlex
from pathlib import Path

from onnxmill.client.connection import DEFAULT_URL
from onnxmill_cli.terminal import lines, show, show_commands, text
from onnxmill_service.local import LocalService
from onnxmill_service.settings import Settings


def key_in_shell(settings: Settings) -> str:
    """Return what a shell expands to the key, so that the key itself stays out of its history."""
    return "$ONNXMILL_API_KEY" if settings.api_key else f"$(cat {shlex.quote(str(settings.key_file))})"


def _sign_in_link(local: LocalService, settings: Settings, job_id: str | None) -> str:
    """A browser sends no fragment, so no log sees the key. An operator's own key is not ours to print."""
    page = f"?next=/jobs/{job_id}" if job_id else ""
    return f"{local.url}/sign-in{page}" + ("" if settings.api_key else f"#{local.key}")


def show_welcome(local: LocalService, settings: Settings, job_id: str | None = None) -> None:
    if local.url != DEFAULT_URL or settings.data != Path(".onnxmill").resolve():
        exports = f'export ONNXMILL_URL={local.url} ONNXMILL_API_KEY="{key_in_shell(settings)}"'
        show_commands("Point `onnxmill submit` and the Python client at this service:", exports)
    heading = "See the job in your browser:" if job_id else "Open it in your browser:"
    show_commands(heading, _sign_in_link(local, settings, job_id))
    serving = text("onnxmill is serving at ", (local.url, "bold"), ". Ctrl-C stops it.")
    show(lines(["", serving, text((f"Its key is in {local.key_source}.", "dim"))]))
