"""Keys, roles and prefixes."""

import json
import secrets
from pathlib import Path

import onnx_ir as ir
import pytest

from onnxmill_service.access.keys import create_key
from tests.support.deployments import unique
from tests.support.job_models import relu, with_weights


def client_with(mill, role, *prefixes):
    with mill.database.write() as connection:
        return mill.client(create_key(connection, f"key-{secrets.token_hex(4)}", role, list(prefixes)))


def post(client, source, **fields):
    return client.post("/v1/jobs", json={"source": source, "pipeline": {"steps": []}, **fields})


def path_of(uri):
    return Path(uri.removeprefix("file://"))


@pytest.mark.parametrize("header", [None, "Bearer wrong", "Bearer é".encode(), "Basic YTpi"])
def test_every_route_needs_a_key(local, header):
    paths = local.http.get("/openapi.json").json()["paths"]
    keyed = [(method, path) for path in paths for method in paths[path] if path.startswith("/v1")]
    anonymous = local.client(None)
    for method, path in keyed:
        if not path.startswith("/v1/hooks/"):  # a sender has the trigger's secret instead
            response = anonymous.request(method, path, headers={"Authorization": header} if header else {})
            assert (path, response.status_code, response.headers["WWW-Authenticate"]) == (path, 401, "Bearer")
    assert ("post", "/v1/jobs") in keyed


def test_a_key_is_made_listed_and_revoked(local):
    secret = local.cli("keys", "create", "ci", "--prefix", f"{local.zoo}/").stdout.strip()
    assert post(local.client(secret), local.put(relu())).json()["submitted_by"] == "ci"
    assert secret not in str(local.sql("SELECT * FROM api_keys"))
    local.cli("keys", "revoke", "ci")
    assert local.client(secret).get("/v1/jobs").status_code == 401
    [listed] = [key for key in json.loads(local.cli("keys", "list", "--json").stdout) if key["name"] == "ci"]
    assert (listed["role"], listed["prefixes"], bool(listed["revoked_at"])) == ("submit", [local.zoo], True)


def test_a_read_key_changes_nothing(local):
    reader, job = client_with(local, "read"), local.run(local.put(relu()))
    assert reader.get(f"/v1/jobs/{job['id']}/files/model.onnx").status_code == 200
    refused = [
        post(reader, job["source"]),
        reader.put("/v1/uploads/a/b", content=b"?"),
        *(reader.post(f"/v1/jobs/{job['id']}/{action}") for action in ("cancel", "retry")),
    ]
    assert [response.status_code for response in refused] == [403] * 4


def test_a_key_is_confined_to_its_prefixes(mill):
    team = unique("team_a")
    confined = client_with(mill, "submit", f"{mill.zoo}/{team}")
    ours = mill.put(relu(), f"{team}/model.onnx")
    theirs = [mill.run(mill.put(relu(), f"{other}/model.onnx")) for other in (f"{team}-private", team.upper())]
    sent_elsewhere = mill.run(ours, destination=f"{mill.out}/{unique()}")
    upload = confined.put("/v1/uploads/a/model.onnx", content=ir.to_proto(relu()).SerializeToString()).json()
    visible = [mill.run(ours), *(mill.wait(post(confined, source).json()) for source in (ours, upload["uri"]))]

    assert {job["state"] for job in visible} == {"succeeded"}
    assert {job["id"] for job in confined.get("/v1/jobs").json()["items"]} == {job["id"] for job in visible}
    for job in (*theirs, sent_elsewhere):
        for method, tail in (("GET", ""), ("GET", "/files/model.onnx"), ("POST", "/cancel"), ("POST", "/retry")):
            assert confined.request(method, f"/v1/jobs/{job['id']}{tail}").status_code == 404
    refused = [
        post(confined, theirs[0]["source"]),
        post(confined, theirs[0]["result"]["uri"]),
        post(confined, ours, destination=f"{mill.out}/{unique()}"),
        post(confined, ours, pipeline={"steps": [], "verify": {"samples": [theirs[0]["source"]]}}),
    ]
    assert [response.status_code for response in refused] == [403] * 4


@pytest.mark.parametrize(
    "path", ["zoo-private/m.onnx", "zoo/../m.onnx", "zoo/%2e%2e/m.onnx", "zoo/..%2Fm.onnx", "m.onnx"]
)
def test_a_source_outside_the_prefixes_is_refused(mill, path):
    for name in ("zoo-private/m.onnx", "m.onnx"):
        mill.put(relu(), f"{mill.root}/{name}")
    assert mill.post_job(f"{mill.root}/{path}").status_code in (403, 422)


def test_a_readable_prefix_is_not_writable(mill):
    assert mill.post_job(mill.put(relu()), destination=f"{mill.zoo}/{unique()}").json()["code"] == "forbidden"


def test_links_do_not_lead_out(local, tmp_path):
    outside = with_weights(tmp_path)
    source = local.put(outside)
    folder = path_of(source).parent
    (folder / "link.onnx").symlink_to(outside)
    (folder / "w.bin").symlink_to(tmp_path / "w.bin")
    path_of(local.out).mkdir(exist_ok=True)
    (door := path_of(local.out) / folder.name).symlink_to(tmp_path)

    assert local.post_job((folder / "link.onnx").as_uri()).status_code == 403
    assert local.post_job(source, destination=(door / "new.onnx").as_uri()).status_code == 403
    assert local.run(source)["error"]["code"] == "forbidden"
    beside_links = local.put(relu(), f"{folder.name}/relu.onnx")
    assert local.run(beside_links, copy=["w.bin"])["error"]["code"] == "forbidden"
