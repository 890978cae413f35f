"""Each mistake gets its code and a message that names the cause. Nothing is written, and the worker goes on."""

import json

import onnx
import onnx_ir as ir
import pytest

from onnxmill_service.api.dependencies import MAX_BODY_BYTES
from tests.support.deployments import unique
from tests.support.job_models import INFER, relu, with_weights
from tests.support.models import DATA, parse

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 90405214\n"
JSON = {"Content-Type": "application/json"}


def failure_of(mill, source, pipeline=INFER, **options):
    folder = f"{mill.out}/{unique('')}"
    job = mill.run(source, pipeline, destination=f"{folder}model.onnx", **options)
    assert (job["state"], job["attempt"], job["result"]) == ("failed", 1, None)
    assert mill.names_under(folder) == []
    assert not mill.sql("SELECT 1 FROM provenance WHERE job_id = :id", id=job["id"])
    assert str(mill.scratch) not in job["error"]["message"]
    assert not list(mill.scratch.glob(f"*/{job['id']}*"))
    return job["error"]


def problem_of(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    problem = response.json()
    assert problem["status"] == response.status_code
    return problem["status"], problem["code"], problem["detail"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(b"<!DOCTYPE html><html>Sign in</html>", "model.onnx", id="a web page"),
        pytest.param(b"", "empty", id="empty"),
        pytest.param((DATA / "tiny" / "vit_op18.onnx").read_bytes()[:100_000], "truncated", id="truncated"),
        pytest.param(LFS_POINTER, "Git LFS", id="a Git LFS pointer"),
    ],
)
def test_a_file_that_is_no_model(mill, content, cause):
    error = failure_of(mill, mill.put(content))
    assert error["code"] == "invalid_model"
    assert cause in error["message"]
    assert mill.run(mill.put(relu()))["state"] == "succeeded"


def test_a_missing_weights_file(mill, tmp_path):
    source = mill.put(with_weights(tmp_path))
    error = failure_of(mill, source)
    assert error["code"] == "invalid_model"
    assert source.replace("model.onnx", "w.bin") in error["message"]


@pytest.mark.parametrize("location", ["../w.bin", "{folder}/w.bin"])
def test_weights_outside_the_models_folder(local, tmp_path, location):
    proto = onnx.load(with_weights(tmp_path), load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    error = failure_of(local, local.put(proto.SerializeToString()))
    assert error["code"] == "invalid_model"
    assert "leaves the model's folder" in error["message"]


def test_an_unknown_tensor(mill):
    model = parse("g (float[4] x) => (float[4] scores) { scores = Relu(x) }")
    error = failure_of(mill, mill.put(model), [{"type": "rename_tensors", "names": {"score": "y"}}])
    assert (error["code"], error["step"]) == ("unknown_name", "rename_tensors")
    assert "Did you mean 'scores'?" in error["message"]


def test_a_missing_object_is_refused_at_once(mill):
    source = f"{mill.zoo}/{unique()}"
    status, code, detail = problem_of(mill.post_job(source))
    assert (status, code) == (422, "source_not_found")
    assert source in detail


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"pipeline": {"steps": [{"type": "infer_shape"}]}}, "invalid_pipeline", "Did you mean 'infer_shapes'?"),
        ({"pipeline": {"steps": [{"type": "infer_shapes", "polcy": "skip"}]}}, "invalid_pipeline", "mean 'policy'?"),
        ({"pipeline": {"steps": INFER * 101}}, "limit_exceeded", "100"),
        ({"pipeline": {"steps": [], "verify": {"samples": ["real.npz"]}}}, "invalid_pipeline", "upload it first"),
        ({"overwrit": True}, "invalid_request", "Did you mean 'overwrite'?"),
        ({"source": "model.onnx"}, "invalid_request", "upload it first"),
        ({"source": "s3://zoo/bert/"}, "invalid_request", "Name a file"),
        ({"source": "s3://zoo/\ud800.onnx"}, "invalid_request", "source"),
        ({"source_version_id": "3"}, "invalid_request", "s3://"),
        ({"labels": {"a": "nul\0"}}, "invalid_request", "labels.a"),
        ({"timeout_seconds": 0}, "invalid_request", "timeout_seconds"),
    ],
)
def test_a_bad_request_is_refused_at_once(local, fields, code, cause):
    source = local.put(relu())
    body = json.dumps({"source": source, "pipeline": {"steps": INFER}, **fields})
    status, got, detail = problem_of(local.http.post("/v1/jobs", content=body, headers=JSON))
    assert (status, got) == (422, code)
    assert cause in detail
    assert local.http.get("/v1/jobs", params={"source": source}).json()["items"] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it_is_accepted(local, encoding):
    body = json.dumps({"source": local.put(relu()), "pipeline": {"steps": []}}, indent=2).replace("\n", "\r\n")
    assert local.http.post("/v1/jobs", content=body.encode(encoding), headers=JSON).status_code == 202


@pytest.mark.parametrize(
    ("content", "headers", "status", "cause"),
    [
        (b'{"source": }', JSON, 422, "not JSON"),
        (b"{}", {"Content-Type": "application/x-www-form-urlencoded"}, 422, "Content-Type: application/json"),
        (b"[" * 100_000, JSON, 400, "parsing"),
        (b" " * (MAX_BODY_BYTES + 1), JSON, 413, "limit"),
        ([b" " * MAX_BODY_BYTES, b" "], JSON, 413, "limit"),
    ],
    ids=["broken", "a form", "nested", "too long", "too long, in chunks"],
)
def test_a_body_that_cannot_be_read(local, content, headers, status, cause):
    got, _, detail = problem_of(local.http.post("/v1/jobs", content=content, headers=headers))
    assert got == status
    assert cause in detail


@pytest.mark.parametrize("path", ["a/%2E%2E/b.onnx", "%2E%2E/b.onnx", "a/b%00.onnx", "a/b//c.onnx", "a/" + "n" * 300])
def test_a_bad_name_for_an_upload(local, path):
    response = local.http.put(f"/v1/uploads/{path}", content=ir.to_proto(relu()).SerializeToString())
    assert problem_of(response)[:2] == (422, "invalid_request")


@pytest.mark.parametrize("path", ["/v1/jobs/nope", "/v1/jobs/%00", "/v1/nope"])
def test_an_unknown_address(mill, path):
    assert problem_of(mill.http.get(path))[:2] == (404, "not_found")
