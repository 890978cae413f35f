"""Generated requests get no 5xx, and answers that match the OpenAPI document."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings, strategies
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from onnxmill_service.api.jobs import EXAMPLES
from onnxmill_service.jobs.schemas import JobRequest
from tests.support.job_models import INFER, relu

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


@pytest.fixture(scope="module")
def document(deployed):
    return schemathesis.openapi.from_url(f"{deployed.url}/openapi.json")


def test_generated_requests(document, deployed):
    @settings(max_examples=15, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(data=strategies.data())
    def send(operation, data):
        case = data.draw(operation.as_strategy())
        if isinstance(case.body, dict):
            case.body.pop("callback_url", None)  # it would name a host that is not ours
        case.call_and_validate(headers={"Authorization": f"Bearer {deployed.key}"}, checks=CHECKS)

    for operation in document.get_all_operations():
        send(operation.ok())


def test_real_jobs_match_the_document(document, deployed):
    for source in (deployed.put(relu()), deployed.put(b"?")):
        response = deployed.http.get(f"/v1/jobs/{deployed.run(source, INFER)['id']}")
        assert document["/v1/jobs/{job_id}"]["GET"].is_valid_response(response)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples_are_valid(name):
    assert JobRequest.parse(EXAMPLES[name]["value"]).pipeline.steps
