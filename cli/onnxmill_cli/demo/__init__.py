"""`onnxmill up --demo` sends the example through the API and a worker, and shows how to go on from there."""

import json
import shlex
import shutil
from pathlib import Path

import onnx

import onnxmill
from onnxmill_cli.activity import activity
from onnxmill_cli.remote import follow
from onnxmill_cli.terminal import lines, show, show_commands, text
from onnxmill_cli.up import LocalService, key_in_shell
from onnxmill_cli.views.jobs import job_state
from onnxmill_cli.views.reports import report_blocks
from onnxmill_service.settings import Settings

HERE = Path(__file__).parent


def run_demo(local: LocalService, settings: Settings) -> str:
    """Return the id of the job."""
    pipeline, model = write_example(settings.data / "demo")
    show(lines([text((f"Sending {model.name} through the API and a worker.", "bold")), ""]))
    with onnxmill.Client(local.url, local.key) as client:
        with activity("Submitting"):
            job = client.submit(pipeline, model, labels={"demo": "true"})
        job = client.wait(follow(client, job))
    if job.result:
        show(*report_blocks(job.result.report), text(f"The job {job.id} ") + job_state(job))
    show_commands("Send a job yourself, from another terminal:", _curl_line(local, settings, job.source))
    return job.id


def write_example(folder: Path) -> tuple[Path, Path]:
    """Return the paths of the pipeline and the model, which stay there for the user to try things on."""
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "activity.onnx"
    onnx.save(onnx.parser.parse_model((HERE / "activity.onnxtxt").read_text(encoding="utf-8")), model)
    return shutil.copyfile(HERE / "pipeline.yaml", folder / "pipeline.yaml"), model


def _curl_line(local: LocalService, settings: Settings, source: str) -> str:
    body = json.dumps({"source": source, "pipeline": {"steps": [{"type": "convert_opset", "opset": 21}]}})
    headers = f'-H "Authorization: Bearer {key_in_shell(settings)}" -H "Content-Type: application/json"'
    return f"curl {local.url}/v1/jobs {headers} -d {shlex.quote(body)}"
