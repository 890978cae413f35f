import io

import numpy as np
import onnx
import pytest

import onnxmill
from tests.narrowing.support import cast, perceptron, quantize, rows
from tests.narrowing.test_samples import as_test_data
from tests.support.deployments import unique
from tests.support.job_models import endless
from tests.support.servers import eventually


def npz(arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def static(*samples):
    return {"steps": [quantize("static")], "verify": {"samples": list(samples)}}


def recorded(deployment, job):
    statement = deployment.http.get(f"/v1/jobs/{job['id']}/provenance").json()
    return sorted(each["uri"] for each in statement["predicate"]["buildDefinition"]["resolvedDependencies"][1:])


def test_samples_under_a_prefix_are_recorded_cached_and_replayed(deployed):
    prefix, source = f"{deployed.zoo}/{unique('samples')}", deployed.put(perceptron().SerializeToString())
    uris = sorted(deployed.put(npz(rows(seed)), f"{prefix}/day{seed % 2}/{seed}.npz") for seed in range(8))
    deployed.put(b"no sample", f"{prefix}/labels.txt")
    job = deployed.run(source, static(f"{prefix}/"))
    assert (job["result"]["report"]["steps"][0]["samples"], recorded(deployed, job)) == (6, uris)
    assert deployed.run(source, static(f"{prefix}/**/*.npz"))["result"]["cached"]
    deployed.put(npz(rows(8)), f"{prefix}/day0/8.npz")
    assert not deployed.run(source, static(prefix))["result"]["cached"]
    replay = deployed.wait(deployed.http.post(f"/v1/jobs/{job['id']}/replay").json())
    assert replay["result"]["digest"] == job["result"]["digest"]
    assert recorded(deployed, deployed.run(source, static(f"{prefix}/day[1]"))) == uris[4:]


@pytest.mark.parametrize("entry", ["absent", "absent/*.npz"])
def test_a_prefix_without_samples_is_refused_at_once(local, entry):
    answer = local.post_job(local.put(perceptron().SerializeToString()), static(f"{local.zoo}/{entry}"))
    assert answer.json()["code"] == "source_not_found"


def test_the_client_uploads_a_folder_of_samples(local, tmp_path):
    onnx.save(perceptron(), tmp_path / "model.onnx")
    for seed in range(4):
        as_test_data(tmp_path, seed)
    with onnxmill.Client(local.url, local.key) as client:
        report = client.wait(client.submit(static(str(tmp_path)), tmp_path / "model.onnx")).result.report
    assert (report.steps[0].samples, report.verification.accuracy[0].samples) == (3, 1)
    assert report.verification.trials[0].sample.startswith("test_data_set_")


def test_a_long_step_shows_its_progress_and_can_be_cancelled(local):
    samples = [local.put(npz({"x": np.float32([seed, 1])}), unique("x.npz")) for seed in range(2)]
    job = local.submit(local.put(endless()), {"steps": [cast()], "verify": {"samples": samples}})
    eventually(lambda: (local.job(job)["progress"] or {}).get("message") == "Running the source")
    with onnxmill.Client(local.url, local.key) as client:
        assert client.cancel(job["id"]).state == "cancelled"
