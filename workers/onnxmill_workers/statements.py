"""A job's record as an in-toto Statement with a SLSA v1 predicate, put beside its result in the place of any other.

docs/lineage.md defines the build type.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import quote

from onnxmill.core.manifest import ModelFile
from onnxmill_service.access.callers import Permissions
from onnxmill_service.database.connections import Database
from onnxmill_service.errors import Unavailable
from onnxmill_service.provenance.records import FetchedFile, ProvenanceRecord, statement_uri
from onnxmill_service.scheduling import leases
from onnxmill_service.scheduling.claiming import ClaimedJob
from onnxmill_service.stores import writing
from onnxmill_service.stores.contract import ConditionFailed, FileContent
from onnxmill_service.stores.folder import translated_errors
from onnxmill_service.stores.registry import store_for
from onnxmill_service.uris import Uri
from onnxmill_workers.fetching import SCRATCH

BUILD_TYPE = "urn:onnxmill:job:v1"
BUILDER_ID = "urn:onnxmill:worker"


def build_statement(claim: ClaimedJob, record: ProvenanceRecord, started_at: datetime) -> dict[str, Any]:
    subjects = [_describe(file, claim.destination.parent) for file in (*record.result_files, *record.copied_files)]
    subjects[0]["annotations"] = {"onnxmill_modelDigest": record.result_digest}
    further = {result.files[0].name: result for result in record.further_results}
    for file in (*record.file_set.graphs, *record.file_set.weights):
        if file not in record.result_files:
            subjects.append(_describe(file, claim.destination.parent))
        if result := further.get(file.name):
            level = record.report.verification_of(result.name).level
            notes = {"modelDigest": result.digest, "result": result.name, "verification": level}
            subjects[-1]["annotations"] = {f"onnxmill_{name}": note for name, note in notes.items()}
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects,
        "predicateType": "https://slsa.dev/provenance/v1",
        "predicate": {
            "buildDefinition": _build_definition(claim, record),
            "runDetails": {
                "builder": {"id": BUILDER_ID, "version": record.tools},
                "metadata": {
                    "invocationId": claim.job_id,
                    "startedOn": _timestamp(started_at),
                    "finishedOn": _timestamp(datetime.now(UTC)),
                },
                "onnxmill_verification": record.report.overall.model_dump(
                    include={"level", "reason", "fidelity", "caveats"}
                ),
            },
        },
    }


def _build_definition(claim: ClaimedJob, record: ProvenanceRecord) -> dict[str, Any]:
    inputs = [_describe_input(file) for file in (*record.source_files, *record.samples)]
    inputs[0]["annotations"]["onnxmill_modelDigest"] = record.source_digest
    for model in {model.files[0].uri: model for model in record.resources}.values():
        graph, *weights = map(_describe_input, model.files)
        graph["annotations"]["onnxmill_modelDigest"] = model.digest
        inputs += [graph, *weights]
    inputs += [_describe(file, Uri.parse(record.source_uri).parent) for file in record.copied_files]
    asked = {
        "source": str(claim.source),
        "sourceVersionId": claim.source_version_id,
        "destination": str(claim.destination),
        "pipeline": claim.pipeline_document,
        "pipelineName": claim.pipeline_name,
        "copy": claim.options.copy_globs,
    }
    return {
        "buildType": BUILD_TYPE,
        "externalParameters": _without_blanks(asked),
        "internalParameters": _without_blanks({"cachedFrom": record.cached_from, "replayOf": claim.replay_of}),
        "resolvedDependencies": inputs,
    }


def _describe(file: ModelFile, folder: Uri) -> dict[str, Any]:
    return {"name": file.name, "uri": _resource_uri(str(folder / file.name)), "digest": {"sha256": file.sha256}}


def _describe_input(file: FetchedFile) -> dict[str, Any]:
    pins = _without_blanks({"onnxmill_etag": file.etag, "onnxmill_version": file.version})
    return {"name": file.name, "uri": _resource_uri(file.uri), "digest": {"sha256": file.sha256}, "annotations": pins}


def _resource_uri(uri: str) -> str:
    """in-toto wants RFC 3986, and of our URIs only those of files are percent-encoded already."""
    return uri if uri.startswith("file:") else quote(uri, safe=":/@")


def _timestamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def _without_blanks(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


@contextmanager
def attesting(
    database: Database, permissions: Permissions, claim: ClaimedJob, record: ProvenanceRecord, scratch: Path
) -> Iterator[None]:
    """Write the statement once the block has published the result, or found it published.

    Its place is looked at first, so that a worker that wakes late cannot replace the statement of a later job.
    """
    uri = statement_uri(claim.destination)
    permissions.check_write(uri)
    found = store_for(uri).stat(uri)
    yield
    body = json.dumps(record.statement, indent=2).encode() + b"\n"
    with translated_errors(SCRATCH), TemporaryFile(dir=scratch) as file:
        file.write(body)
        file.flush()
        content = FileContent(file, len(body), hashlib.sha256(body).hexdigest())
        try:
            writing.write(database, leases.attempt_name(claim.job_id, claim.attempt), uri, content, replacing=found)
        except ConditionFailed:
            raise Unavailable(f"Another job wrote {uri} while this one was publishing.") from None
