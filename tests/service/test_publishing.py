"""What a job does about whatever is already at its destination."""

from sqlalchemy import delete, select, update

from onnxmill_service.database.tables import jobs, provenance
from tests.support.deployments import unique
from tests.support.job_models import INFER, relu, with_weights
from tests.support.models import assert_same_outputs, floats
from tests.support.servers import eventually

NAMED_WEIGHTS = {"steps": INFER, "save": {"weights_name": "{name}_data"}}


def test_other_bytes_are_replaced_only_on_request(mill, tmp_path):
    folder, source = f"{mill.out}/{unique('')}", mill.put_folder(with_weights(tmp_path))
    destination = mill.put(b"precious", f"{folder}model.onnx")
    assert mill.run(source, destination=destination)["error"]["code"] == "destination_exists"
    assert (mill.names_under(folder), mill.get(destination)) == (["model.onnx"], b"precious")

    replaced = mill.run(source, destination=destination, overwrite=True)
    assert set(mill.names_under(folder)) >= {file["name"] for file in replaced["result"]["files"]}
    assert mill.get(destination) != b"precious"
    assert mill.run(source, destination=destination)["result"]["digest"] == replaced["result"]["digest"]


def test_two_fine_tunes_with_one_graph_file_are_told_apart(mill, tmp_path):
    first, second = (with_weights(tmp_path / str(seed), seed=seed) for seed in (1, 2))
    destination = f"{mill.out}/{unique()}"
    published = mill.run(mill.put_folder(first), NAMED_WEIGHTS, destination=destination)
    refused = mill.run(mill.put_folder(second), NAMED_WEIGHTS, destination=destination)
    assert refused["error"]["code"] == "destination_exists"
    assert_same_outputs(first, mill.download(published, tmp_path / "a"), {"x": floats(2, 64)})
    replaced = mill.run(mill.put_folder(second), NAMED_WEIGHTS, destination=destination, overwrite=True)
    assert_same_outputs(second, mill.download(replaced, tmp_path / "b"), {"x": floats(2, 64)})


def test_racing_jobs_leave_one_winner(mill, tmp_path):
    destination = f"{mill.out}/{unique()}"
    sources = [mill.put_folder(with_weights(tmp_path / str(seed), seed=seed)) for seed in range(4)]
    ended = [mill.wait(job) for job in [mill.submit(source, destination=destination) for source in sources]]
    [winner] = [job for job in ended if job["state"] == "succeeded"]
    assert {job["error"]["code"] for job in ended if job is not winner} == {"destination_exists"}
    expected = tmp_path / str(ended.index(winner)) / "model.onnx"
    assert_same_outputs(expected, mill.download(winner, tmp_path / "result"), {"x": floats(2, 64)})


def test_a_crash_between_publishing_and_recording_does_not_transform_twice(mill):
    """In place, a second run would find its own result as the source."""
    source = mill.put(relu(), f"{mill.out}/{unique()}")
    rename = [{"type": "rename_tensors", "names": {"y": "scores"}}]
    job = mill.run(source, rename, destination=source, overwrite=True)

    [record] = mill.sql(select(provenance).where(provenance.c.job_id == job["id"]))
    mill.sql(delete(provenance).where(provenance.c.job_id == job["id"]))
    as_left = {"state": "running", "finished_at": None, "lease_expires_at": jobs.c.started_at}
    mill.sql(update(jobs).where(jobs.c.id == job["id"]).values(**as_left, intent={"record": record}))

    recovered = mill.wait(job)
    assert (recovered["state"], recovered["attempt"], recovered["result"]) == ("succeeded", 2, job["result"])


def test_what_a_killed_writer_leaves_is_removed(deployed):
    uri = f"{deployed.out}/{unique()}"
    bucket, key = uri.removeprefix("s3://").split("/", 1)
    deployed.s3.client.create_multipart_upload(Bucket=bucket, Key=key)
    note = "INSERT INTO unfinished_writes VALUES (:uri, :uri, :writer, now())"
    deployed.sql(note, uri=uri, writer="a-dead-attempt")
    eventually(lambda: not deployed.sql("SELECT 1 FROM unfinished_writes WHERE id = :uri", uri=uri), pause=0.25)
    assert "Uploads" not in deployed.s3.client.list_multipart_uploads(Bucket=bucket, Prefix=key)
