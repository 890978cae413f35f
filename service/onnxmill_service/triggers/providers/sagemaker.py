"""Model packages, through EventBridge. One change sends several events, so a package counts once for each status."""

from collections.abc import Iterator
from typing import Any

from onnxmill_service.batches.destinations import ModelIdentity
from onnxmill_service.triggers.webhooks import Event, EventFilter, Ignored, Provider, Webhook, has_token
from onnxmill_service.uris import Uri

_EVENTS = {"Approved": "approved", "PendingManualApproval": "pending"}


def read(post: Webhook, event_filter: EventFilter) -> Iterator[Event | Ignored]:
    match post.json:
        case {"detail-type": "SageMaker Model Package State Change", "detail": {"ModelPackageArn": str()} as detail}:
            status = str(detail.get("ModelApprovalStatus"))
            if detail.get("ModelPackageStatus") == "Completed" and _EVENTS.get(status) in event_filter.events:
                yield from _from_package(detail, status)
            else:
                yield Ignored(f"The package is {detail.get('ModelPackageStatus')} and {status}.")
        case {"source": "aws.sagemaker", "detail-type": str(kind)}:
            yield Ignored(f"{kind} brings no new model.")
        case _:
            raise ValueError("it is no SageMaker event")


def _from_package(detail: dict[str, Any], status: str) -> Iterator[Event | Ignored]:
    group, version = detail.get("ModelPackageGroupName"), detail.get("ModelPackageVersion")
    naming = ModelIdentity(str(group), str(version)) if group else ModelIdentity()
    match detail:
        case {"InferenceSpecification": {"Containers": [*containers]}}:
            for url in filter(None, map(_data_url, containers)):
                key = f"{detail['ModelPackageArn']} {status} {url}"
                yield Event(key, Uri.parse(url), naming=naming, is_folder=url.endswith("/"))


def _data_url(container: object) -> str | None:
    match container:
        case {"ModelDataUrl": str(url)} | {"ModelDataSource": {"S3DataSource": {"S3Uri": str(url)}}}:
            return url
    return None


PROVIDER = Provider(read, has_token, events=list(_EVENTS.values()), include=["*.tar.gz", "*.onnx"])
