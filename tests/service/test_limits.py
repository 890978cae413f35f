"""One request must not hurt the rest."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from fastapi.testclient import TestClient

from onnxmill.rules import compiler
from onnxmill_service.app import create_app
from onnxmill_service.broker import Broker
from onnxmill_service.context import Service, prepare
from onnxmill_service.database.connections import Database
from onnxmill_service.settings import Settings
from tests.service.test_bad_input import JSON, failure_of, problem_of
from tests.support.job_models import INFER, relu
from tests.support.servers import clean_environment

RULE = {"name": "twice", "match": "Relu(Relu(x))", "replace": "Relu(x)"}
REWRITE = {"steps": [{"type": "rewrite", "rules": [RULE]}]}


@pytest.fixture
def api(tmp_path, monkeypatch):
    """The API in this process, with no worker. `api.source` is a file that jobs may name."""
    monkeypatch.setattr("os.environ", clean_environment())
    prepare(settings := Settings(data=tmp_path, api_key="key"))
    service = Service(settings, Database(settings.database_address), Broker(settings.broker_address))
    with TestClient(create_app(service), headers={"Authorization": "Bearer key"}) as client:
        client.source = client.put("/v1/uploads/a/model.onnx", content=b"model").json()["uri"]
        yield client


def requests_with(pipeline, source):
    folder = source.rpartition("/")[0]
    return {
        "POST /v1/jobs": {"source": source, "pipeline": pipeline},
        "POST /v1/batches": {"source": folder, "destination": f"{folder}-out", "pipeline": pipeline},
        "PUT /v1/triggers/t": {"provider": "s3", "secret": "s" * 20, "pipeline": pipeline},
        "PUT /v1/pipelines/p": pipeline,
    }


def test_the_api_answers_while_a_pipeline_is_checked_and_checks_none_for_a_stranger(api, monkeypatch):
    is_compiling, may_go_on, waits = threading.Event(), threading.Event(), []

    def slowly(rule):
        is_compiling.set()
        waits.append(may_go_on.wait(5))

    monkeypatch.setattr(compiler, "compile_rule", slowly)
    for route, body in requests_with(REWRITE, api.source).items():
        is_compiling.clear()
        may_go_on.clear()
        assert api.request(*route.split(), json=body, headers={"Authorization": "Bearer no"}).status_code == 401
        assert not is_compiling.is_set()
        with ThreadPoolExecutor() as other:
            sending = other.submit(api.request, *route.split(), json=body)
            assert is_compiling.wait(30)
            assert api.get("/healthz").is_success and api.get("/v1/jobs").is_success
            may_go_on.set()
        assert sending.result().is_success, sending.result().text
    assert all(waits)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ('{"a": "b", "\\u0061": "c"}', "names.a: this key is given twice"),
        ('{"a": "\\ud800"}', "names.a: this holds half of a surrogate pair"),
        ('{"\\udc00": "b"}', "half of a surrogate pair"),
    ],
)
def test_json_that_would_lose_something_is_refused_on_every_route(api, names, cause):
    for route, body in requests_with({"steps": [{"type": "rename_tensors", "names": 0}]}, api.source).items():
        text = json.dumps(body).replace('"names": 0', f'"names": {names}')
        status, _, detail = problem_of(api.request(*route.split(), content=text, headers=JSON))
        assert status == 422 and cause in detail


def test_a_whole_surrogate_pair_is_a_character(api):
    pipeline = {"steps": [{"type": "rename_tensors", "names": {"a": "😀?"}}]}
    assert api.put("/v1/pipelines/p", content=json.dumps(pipeline), headers=JSON).json()["pipeline"] == pipeline


def test_aliases_cannot_multiply_long_text(api):
    names = ", ".join(f"n{number}: *long" for number in range(2000))
    text = f"steps: [{{type: rename_tensors, names: {{a: &long {'x' * 4000}, {names}}}}}]"
    assert problem_of(api.put("/v1/pipelines/p", content=text))[:2] == (422, "limit_exceeded")


def test_a_path_too_deep_to_walk_is_refused(api):
    deep = "a/" * 600 + "model.onnx"
    assert "deep" in problem_of(api.put(f"/v1/uploads/{deep}", content=b"model"))[2]
    job = {"source": api.source, "destination": f"{api.source}s/{deep}", "pipeline": {"steps": []}}
    assert "deep" in problem_of(api.post("/v1/jobs", json=job))[2]


def test_a_page_of_large_pipelines_ends_early_and_the_list_goes_on(api):
    names = {f"{number:04}": "x" * 4000 for number in range(750)}
    large = {"steps": [{"type": "rename_tensors", "names": names}]}
    for number in range(3):
        api.put(f"/v1/pipelines/p{number}", json=large).raise_for_status()
        for route in ("POST /v1/jobs", "POST /v1/batches"):
            api.request(*route.split(), json=requests_with("p0", api.source)[route]).raise_for_status()
    for route in ("/v1/jobs", "/v1/batches", "/v1/pipelines"):
        first = api.get(route).json()
        assert [item["pipeline"] for item in first["items"]] == [large] * 2
        last = api.get(route, params={"cursor": first["next"]}).json()
        assert (len(last["items"]), last["next"]) == (1, None)


def test_provenance_keeps_no_copy_of_the_pipeline(local):
    job = local.run(local.put(relu()), INFER)
    statement = local.http.get(f"/v1/jobs/{job['id']}/provenance").json()
    assert statement["predicate"]["buildDefinition"]["externalParameters"]["pipeline"] == {"steps": INFER}
    (row,) = local.sql("SELECT statement FROM provenance WHERE job_id = :id", id=job["id"])
    assert json.loads(row["statement"])["predicate"]["buildDefinition"]["externalParameters"]["pipeline"] is None


def test_a_result_out_of_all_proportion_is_refused(local, tmp_path):
    names = [f"w{number}" for number in range(700)]
    graph = f"g (float[100000] x) => (float[100000] y) {{ y = Sum(x, {', '.join(names)}) }}"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18]> {graph}')
    for name in names:  # each is the same 400 kB
        tensor = model.graph.initializer.add(
            name=name, data_type=onnx.TensorProto.FLOAT, dims=[100_000], data_location=1
        )
        tensor.external_data.add(key="location", value="w.bin")
    np.ones(100_000, np.float32).tofile(tmp_path / "w.bin")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    pipeline = {"steps": [], "save": {"weights": "inline"}, "verify": {"level": "none"}}
    error = failure_of(local, local.put_folder(tmp_path / "model.onnx"), pipeline)
    assert error["code"] == "limit_exceeded" and "ONNXMILL_MAX_RESULT_GROWTH" in error["message"]
