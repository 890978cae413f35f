import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.batches.support import fill, problem, renaming, run_batch
from tests.support.job_models import relu


@pytest.fixture
def name():
    return f"edge-{secrets.token_hex(4)}"


def test_versions_are_added_and_never_change(mill, name):
    saves = [mill.http.put(f"/v1/pipelines/{name}", json=renaming("y", new)) for new in ("a", "b", "b", "a")]
    assert [(save.status_code, save.json()["version"]) for save in saves] == [(201, 1), (201, 2), (200, 2), (201, 3)]
    assert mill.http.get(saves[1].headers["Location"]).json()["pipeline"] == renaming("y", "b")
    assert mill.http.get(f"/v1/pipelines/{name}").json() == saves[3].json()
    assert [saved for saved in mill.http.get("/v1/pipelines").json()["items"] if saved["name"] == name] == [
        saves[3].json()
    ]
    page = mill.http.get(f"/v1/pipelines/{name}/versions", params={"limit": 2}).json()
    rest = mill.http.get(f"/v1/pipelines/{name}/versions", params={"cursor": page["next"]}).json()
    assert [saved["version"] for saved in page["items"] + rest["items"]] == [3, 2, 1]


def test_racing_saves_each_get_a_version(mill, name):
    with ThreadPoolExecutor(6) as pool:
        saves = pool.map(lambda n: mill.http.put(f"/v1/pipelines/{name}", json=renaming("y", f"y{n}")), range(6))
        assert sorted(save.json()["version"] for save in saves) == [1, 2, 3, 4, 5, 6]


def test_a_job_and_a_batch_record_the_version_that_they_ran(mill, name):
    for new in ("first", "second"):
        mill.http.put(f"/v1/pipelines/{name}", json=renaming("y", new))
    prefix = fill(mill, {"a.onnx": relu()})
    job = mill.submit(f"{prefix}/a.onnx", name)
    mill.http.put(f"/v1/pipelines/{name}", json=renaming("y", "third"))
    batch = run_batch(mill.http, prefix, f"{name}@1")
    [batch_job] = mill.http.get("/v1/jobs", params={"batch": batch["id"]}).json()["items"]

    for ran, version, output in [(mill.wait(job), 2, "second"), (batch_job, 1, "first")]:
        assert (ran["pipeline_name"], ran["pipeline"]) == (f"{name}@{version}", renaming("y", output))
        assert ran["result"]["report"]["after"]["outputs"][0]["name"] == output
    assert batch["pipeline_name"] == f"{name}@1"


def test_a_wrong_name_is_refused_with_the_way_out(mill, name):
    mill.http.put(f"/v1/pipelines/{name}", json=renaming("y", "z"))
    source = mill.put(relu())
    for wrong, way_out in [
        (f"{name}x", f"Did you mean '{name}'"),
        (f"{name}@2", "Its newest is 1"),
        (f"{name}@{2**70}", "such as edge or edge@3"),
        ("steps:\n- type: simplify", "an object with `steps`"),
    ]:
        response = mill.post_job(source, wrong)
        assert problem(response) == (422, "invalid_pipeline")
        assert way_out in response.json()["detail"]
    assert problem(mill.http.get(f"/v1/pipelines/{name}@2")) == (404, "not_found")
    assert problem(mill.http.get(f"/v1/pipelines/{name}x/versions")) == (404, "not_found")
    assert problem(mill.http.put(f"/v1/pipelines/{name}@1", json=renaming("y", "w"))) == (422, "invalid_request")
    assert problem(mill.http.put(f"/v1/pipelines/{name}", json={"steps": [{"type": "x"}]})) == (422, "invalid_pipeline")


def test_only_its_first_author_or_an_admin_changes_a_pipeline(mill, client_with_key, name):
    author, other = client_with_key(), client_with_key()
    clients = [client_with_key(role="read"), author, other, mill.http, author]
    saves = [client.put(f"/v1/pipelines/{name}", json=renaming("y", f"y{n}")) for n, client in enumerate(clients)]
    assert [save.status_code for save in saves] == [403, 201, 403, 201, 201]
    assert other.get(f"/v1/pipelines/{name}").json()["version"] == 3


def test_a_yaml_file_is_saved_as_it_is(local, name):
    text = "\ufeffsteps:  # for the edge\r\n  - type: rename_tensors\r\n    names: {y: z}\r\n".encode()
    for media_type, status in [("application/yaml", 201), ("application/x-www-form-urlencoded", 200)]:
        response = local.http.put(f"/v1/pipelines/{name}", content=text, headers={"Content-Type": media_type})
        assert (response.status_code, response.json()["pipeline"]) == (status, renaming("y", "z"))
