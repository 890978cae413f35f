"""A job's record as an in-toto Statement with a SLSA v1 predicate. docs/lineage.md defines the build type."""

from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from onnxmill.core.manifest import ModelFile
from onnxmill_service.jobs.claiming import Claim
from onnxmill_service.provenance.records import FetchedFile, Record
from onnxmill_service.stores.uris import Uri

STATEMENT_SUFFIX = ".intoto.json"
BUILD_TYPE = "urn:onnxmill:job:v1"
BUILDER_ID = "urn:onnxmill:worker"


def build_statement(claim: Claim, record: Record, started_at: datetime) -> dict[str, Any]:
    subjects = [_describe(file, claim.destination.parent) for file in (*record.result_files, *record.copied_files)]
    subjects[0]["annotations"] = {"onnxmill_modelDigest": record.result_digest}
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
                "onnxmill_verification": record.report.verification.model_dump(include={"level", "reason"}),
            },
        },
    }


def _build_definition(claim: Claim, record: Record) -> dict[str, Any]:
    inputs = [_describe_input(file) for file in (*record.source_files, *record.samples)]
    inputs[0]["annotations"]["onnxmill_modelDigest"] = record.source_digest
    inputs += [_describe(file, Uri.parse(record.source_uri).parent) for file in record.copied_files]
    asked = {
        "source": str(claim.source),
        "sourceVersionId": claim.source_version_id,
        "destination": str(claim.destination),
        "pipeline": claim.pipeline,
        "pipelineName": claim.pipeline_name,
        "copy": claim.options["copy"],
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
