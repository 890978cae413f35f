"""Batches over HTTP, through real workers."""

import csv
import io

import onnx
import pytest

from tests.batches.support import (
    TO_17,
    counts,
    fill,
    fresh_model,
    new_destination,
    post_batch,
    problem,
    renaming,
    report_of,
    run_batch,
    wait_for_batch,
)
from tests.support.deployments import unique
from tests.support.job_models import endless, relu
from tests.support.models import assert_same_outputs, parse
from tests.support.zoo import TINY, zoo_feeds, zoo_path


def test_a_zoo_goes_to_opset_17_and_a_corrupt_file_fails_alone(deployed):
    names = sorted(TINY, key=lambda name: zoo_path(name).stat().st_size)[:3]
    files = {f"{name}/model.onnx": zoo_path(name) for name in names}
    files |= {"cut/model.onnx": zoo_path(names[0]).read_bytes()[:5000], f"{names[0]}/config.json": b"{}"}
    source, destination = fill(deployed, files), new_destination(deployed)

    batch = run_batch(deployed.http, source, destination=destination, copy=["*.json"], cache=False)
    assert (batch["state"], batch["total"], counts(batch)) == ("failed", 4, {"succeeded": 3, "failed": 1})
    assert batch["levels"] == {"numeric": 3, "regional": 0, "structure": 0, "none": 0}
    report = report_of(deployed.http, batch)
    [failure] = report["failures"]
    assert (failure["code"], failure["count"], failure["sources"]) == ("invalid_model", 1, [f"{source}/cut/model.onnx"])
    rows = {row["source"]: row for row in report["rows"]}
    assert len(rows) == 4
    for name in names:
        row = rows[f"{source}/{name}/model.onnx"]
        assert (row["destination"], row["opset_after"]) == (f"{destination}/{name}/model.onnx", 17)
        result = onnx.load_from_string(deployed.get(row["destination"]))
        assert (len(result.graph.node), result.ByteSize()) == (row["nodes_after"], row["bytes_after"])
        assert {opset.domain: opset.version for opset in result.opset_import}[""] == 17
        assert_same_outputs(zoo_path(name), result, zoo_feeds(name)[0])
    written = [f"{name}/model.onnx{suffix}" for name in names for suffix in ("", ".intoto.json")]
    assert deployed.names_under(destination) == sorted([*written, f"{names[0]}/config.json"])


def test_running_again_does_only_the_new_work_and_skips_its_own_output(mill):
    source = new_destination(mill)
    mill.put(fresh_model(), f"{source}/a.onnx")
    first = run_batch(mill.http, source, destination=f"{source}/converted/")
    assert (first["state"], first["total"], first["cached"]) == ("succeeded", 1, 0)

    mill.put(fresh_model(), f"{source}/deep/B.ONNX")
    second = run_batch(mill.http, source, destination=f"{source}/converted/")
    assert (second["state"], counts(second), second["cached"]) == ("succeeded", {"succeeded": 2}, 1)
    assert [(row["destination"], row["cached"]) for row in report_of(mill.http, second)["rows"]] == [
        (f"{source}/converted/a.onnx", True),
        (f"{source}/converted/deep/B.ONNX", False),
    ]
    listed = mill.http.get("/v1/jobs", params={"batch": second["id"]}).json()["items"]
    assert [job["batch_id"] for job in listed] == [second["id"]] * 2


def test_a_list_of_sources_follows_a_template(mill):
    source, destination = fill(mill, {"x/bert.onnx": relu(), "y/resnet.pb": relu()}), new_destination(mill)
    sources = [f"{source}/x/bert.onnx", f"{source}/y/resnet.pb", f"{source}/x/bert.onnx", f"{source}/x/gone.onnx"]
    batch = run_batch(mill.http, sources=sources, destination=destination + "/{stem}/1/model.onnx", labels={"a": "b"})
    assert (batch["source"], counts(batch)) == (f"{source}/", {"succeeded": 2, "failed": 1})
    models = [name for name in mill.names_under(destination) if name.endswith(".onnx")]
    assert models == ["bert/1/model.onnx", "resnet/1/model.onnx"]
    [row] = report_of(mill.http, batch, state="failed")["rows"]
    assert (row["source"], row["error_code"]) == (sources[3], "source_not_found")
    assert mill.job({"id": row["job_id"]})["labels"] == {"a": "b"}


def test_a_dry_run_reports_the_plan_and_runs_nothing(mill):
    paths = ["a.onnx", "a_int8.onnx", "._a.onnx", "old/b.onnx", "new/b.onnx", "notes.txt"]
    source = fill(mill, dict.fromkeys(paths, b"?"))
    mill.put(b"?", f"{source}-private/c.onnx")
    batch = run_batch(mill.http, source, exclude=["*_int8.onnx", "old/*"], dry_run=True)
    assert (batch["state"], batch["total"], counts(batch)) == ("succeeded", 2, {})
    assert [(row["source"], row["destination"], row["state"]) for row in report_of(mill.http, batch)["rows"]] == [
        (f"{source}/{path}", batch["destination"] + path, "planned") for path in ("a.onnx", "new/b.onnx")
    ]


def test_two_sources_with_one_destination_are_refused(mill):
    source = fill(mill, {"a/model.onnx": relu(), "b/model.onnx": relu(), "a.onnx": relu()})
    template = new_destination(mill) + "/{stem}.onnx"
    batch = run_batch(mill.http, source, destination=template)
    assert (batch["state"], batch["error"]["code"], counts(batch)) == ("failed", "destination_conflict", {})
    assert f"{source}/a/model.onnx, {source}/b/model.onnx" in batch["error"]["message"]
    listed = post_batch(mill.http, sources=[f"{source}/a/model.onnx", f"{source}/b/model.onnx"], destination=template)
    assert problem(listed) == (422, "destination_conflict")


def test_a_prefix_with_no_models_says_so_and_a_retry_lists_it_again(mill):
    source = fill(mill, {"notes.txt": b"?"})
    batch = run_batch(mill.http, source)
    assert (batch["state"], batch["error"]["code"]) == ("failed", "no_models")
    assert f"{source}/" in batch["error"]["message"]
    mill.put(relu(), f"{source}/late.onnx")
    assert mill.http.post(f"/v1/batches/{batch['id']}/retry").status_code == 202
    batch = wait_for_batch(mill.http, batch)
    assert (batch["state"], batch["error"], counts(batch)) == ("succeeded", None, {"succeeded": 1})


def test_retry_runs_only_the_failed(mill):
    source = fill(mill, {"bad.onnx": b"?", "good.onnx": relu()})
    batch = run_batch(mill.http, source)
    mill.put(relu(), f"{source}/bad.onnx")
    assert mill.http.post(f"/v1/batches/{batch['id']}/retry").status_code == 202
    batch = wait_for_batch(mill.http, batch)
    assert (batch["state"], counts(batch), batch["levels"]["numeric"]) == ("succeeded", {"succeeded": 2}, 2)
    jobs = mill.http.get("/v1/jobs", params={"batch": batch["id"]}).json()["items"]
    assert {job["source"].rpartition("/")[2]: job["attempt"] for job in jobs} == {"bad.onnx": 2, "good.onnx": 1}
    for action in ("retry", "cancel"):
        assert problem(mill.http.post(f"/v1/batches/{batch['id']}/{action}")) == (409, "conflict")


def test_cancel_ends_running_and_queued_jobs(mill):
    source = fill(mill, {f"{number}.onnx": endless() for number in range(4)})
    batch = post_batch(mill.http, source, renaming("y", "z")).json()
    while not batch["counts"]["running"]:
        batch = mill.http.get(f"/v1/batches/{batch['id']}", params={"wait": 0.1}).json()
    assert (batch["state"], sum(batch["counts"].values())) == ("running", 4)
    for _ in range(2):
        batch = mill.http.post(f"/v1/batches/{batch['id']}/cancel").raise_for_status().json()
        assert (batch["state"], counts(batch)) == ("cancelled", {"cancelled": 4})
    assert batch["id"] in [found["id"] for found in mill.http.get("/v1/batches?state=cancelled").json()["items"]]
    assert batch["id"] not in [found["id"] for found in mill.http.get("/v1/batches?state=failed").json()["items"]]


def test_failures_are_grouped_by_cause_and_the_csv_holds_the_rows(local):
    def matcher(name):
        return parse(f'g (string[2] x) => (bool[2] {name}) {{ {name} = RegexFullMatch<pattern="a+">(x) }}', 20, 9)

    source = fill(local, {"a.onnx": matcher("y"), "b.onnx": matcher("z"), "c.onnx": b"", "d.onnx": relu()})
    batch = run_batch(local.http, source, {"steps": [{"type": "convert_opset", "opset": 13}]})
    report = report_of(local.http, batch)
    assert [(group["count"], group["cause"]) for group in report["failures"]] == [
        (2, "RegexFullMatch cannot go below opset 20"),
        (1, "'c.onnx' is empty"),
    ]
    response = local.http.get(f"/v1/batches/{batch['id']}/report", params={"format": "csv"})
    assert response.headers["Content-Type"].startswith("text/csv")
    cells = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))
    assert [(row["source"], row["error_message"] or None) for row in cells] == [
        (row["source"], row["error_message"]) for row in report["rows"]
    ]
    assert (cells[3]["state"], cells[3]["opset_after"], cells[3]["level"]) == ("succeeded", "13", "numeric")


def test_an_idempotency_key_makes_one_batch(mill):
    body, headers = {"source": fill(mill, {}), "pipeline": TO_17}, {"Idempotency-Key": unique()}
    first, again = (mill.http.post("/v1/batches", json=body, headers=headers) for _ in range(2))
    assert (again.status_code, again.headers["Location"]) == (202, f"/v1/batches/{first.json()['id']}")
    other = mill.http.post("/v1/batches", json={**body, "dry_run": True}, headers=headers)
    assert problem(other) == (422, "idempotency_key_reused")


def test_a_key_sends_and_sees_only_batches_within_its_prefixes(mill, client_with_key):
    source, destination = fill(mill, {"a.onnx": relu()}), new_destination(mill)
    inside, outside = client_with_key(source), client_with_key(f"{source}-private", destination)
    assert problem(post_batch(outside, source)) == (403, "forbidden")
    assert problem(post_batch(outside, sources=[f"{source}/a.onnx"])) == (403, "forbidden")
    assert problem(post_batch(inside, source, destination=destination)) == (403, "forbidden")
    assert problem(post_batch(client_with_key(role="read"), source)) == (403, "forbidden")

    own = run_batch(inside, source)
    shared, elsewhere = run_batch(mill.http, source), run_batch(mill.http, source, destination=destination)
    assert own["state"] == "succeeded"
    assert [batch["id"] for batch in inside.get("/v1/batches").json()["items"]] == [shared["id"], own["id"]]
    assert outside.get("/v1/batches").json()["items"] == []
    for method, route in [("GET", ""), ("GET", "/report"), ("POST", "/cancel"), ("POST", "/retry")]:
        assert problem(inside.request(method, f"/v1/batches/{elsewhere['id']}{route}")) == (404, "not_found")


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"source": None}, "invalid_request", "give a prefix as `source`"),
        ({"source": "zoo/"}, "invalid_request", "expected a URI"),
        ({"source": "ZOO/../.onnxmill"}, "invalid_request", "no `.`, `..`"),
        ({"source": "ZOO-private"}, "forbidden", "ONNXMILL_ALLOW_READ"),
        ({"source": "file:///"}, "forbidden", "ONNXMILL_ALLOW_READ"),
        ({"sources": []}, "invalid_request", "at least 1"),
        ({"sources": ["OUT/a.onnx"]}, "invalid_request", "does not lie under"),
        ({"sources": ["ZOO/a.onnx"], "exclude": ["*"]}, "no_models", "leave none"),
        ({"sources": ["ZOO/...onnx"], "destination": "OUT/{stem}/m.onnx"}, "invalid_request", "cannot be used"),
        ({"destination": "OUT/{name}.onnx"}, "invalid_request", "the placeholders are"),
        ({"destination": "OUT{stem}/model.onnx"}, "forbidden", "ONNXMILL_ALLOW_WRITE"),
        ({"sources": ["ZOO/a.onnx"], "destination": "OUT/{version}/"}, "invalid_request", "has no version"),
        ({"includes": ["*"]}, "invalid_request", "Did you mean 'include'"),
        ({"include": ["*"] * 65}, "limit_exceeded", "at most 64"),
        ({"exclude": ["\0"]}, "invalid_request", "exclude[0]"),
        ({"pipeline": {"steps": [{"type": "convert"}]}}, "invalid_pipeline", "pipeline.steps[0]: unknown step type"),
    ],
)
def test_what_can_be_known_at_submission_is_refused_there(local, fields, code, cause):
    def placed(value):
        if isinstance(value, list):
            return [placed(item) for item in value]
        return value.replace("OUT", local.out, 1).replace("ZOO", local.zoo, 1) if isinstance(value, str) else value

    response = post_batch(local.http, **{"source": local.zoo} | {name: placed(value) for name, value in fields.items()})
    assert (response.status_code // 100, response.json()["code"]) == (4, code)
    assert cause in response.json()["detail"]


def test_keys_that_share_a_source_see_each_others_work_but_control_only_their_own(mill, client_with_key):
    source = fill(mill, {"a.onnx": b"not a model"})
    owner, other = client_with_key(source), client_with_key(source)
    batch = run_batch(owner, source)
    [job] = other.get("/v1/jobs", params={"batch": batch["id"]}).json()["items"]
    for path in (f"batches/{batch['id']}", f"jobs/{job['id']}"):
        assert [other.post(f"/v1/{path}/{verb}").status_code for verb in ("cancel", "retry")] == [403, 403]
    assert owner.post(f"/v1/batches/{batch['id']}/retry").status_code == 202
