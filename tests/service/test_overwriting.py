"""`overwrite` covers the destination's own files: never one that another model needs, and never a newer result."""

import secrets
from contextlib import contextmanager, suppress
from pathlib import Path

import onnx_ir as ir
import psutil
import pytest

from tests.batches.support import counts, fill, fresh_model, new_destination, renaming, report_of, run_batch
from tests.support.job_models import with_weights
from tests.support.models import floats, parse, run_model
from tests.support.servers import eventually

ONE_NAME = {"steps": [], "save": {"weights_name": "w.bin"}}
FEED = {"x": floats(2, 64)}


@pytest.fixture
def tuned(tmp_path):
    """Make the files of fine-tunes, which have one graph file and differ in their weights."""

    def make(name="model.onnx", location="w.bin"):
        seed = secrets.randbits(32)
        graph = with_weights(tmp_path / str(seed), seed=seed, location=location)
        return {location: (graph.parent / location).read_bytes(), name: graph.read_bytes()}

    return make


def contents(mill, folder):
    return {name: mill.get(f"{folder}/{name}") for name in mill.names_under(folder)}


def outputs(files, folder, name="model.onnx"):
    folder = folder / secrets.token_hex(4)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return run_model(folder / name, FEED)[0].tolist()


def put_all(mill, folder, files):
    for name, content in files.items():
        mill.put(content, f"{folder}/{name}")


def source_of(mill, files):
    return f"{fill(mill, files)}/model.onnx"


def ending(job):
    return job["error"]["code"] if job["error"] else job["state"]


def assert_refused_and_harmless(mill, folder, source, pipeline, name, reason, **options):
    before = contents(mill, folder)
    job = mill.run(source, pipeline, destination=f"{folder}/{name}", overwrite=True, **options)
    assert ending(job) == "destination_exists"
    assert reason in job["error"]["message"]
    assert contents(mill, folder) == before


# Weights


def test_models_that_race_for_one_weights_name_leave_one_winner(mill, tuned, tmp_path):
    folder, models = new_destination(mill), {f"{name}.onnx": tuned() for name in "abc"}
    sources = {name: source_of(mill, files) for name, files in models.items()}
    jobs = {
        name: mill.submit(sources[name], ONE_NAME, destination=f"{folder}/{name}", overwrite=True) for name in models
    }
    endings = {name: ending(mill.wait(job)) for name, job in jobs.items()}
    assert sorted(endings.values()) == ["destination_exists", "destination_exists", "succeeded"]
    [winner] = [name for name in models if endings[name] == "succeeded"]
    assert outputs(contents(mill, folder), tmp_path, winner) == outputs(models[winner], tmp_path)


@pytest.mark.parametrize("theirs", ["theirs.onnx", "model.onnx.bak"])
def test_weights_that_a_model_of_no_job_shares_are_spared(deployed, tuned, theirs):
    folder, files = new_destination(deployed), tuned()
    put_all(deployed, folder, {**files, theirs: files["model.onnx"]})
    assert_refused_and_harmless(deployed, folder, source_of(deployed, tuned()), ONE_NAME, "model.onnx", theirs)


def test_weights_that_a_model_in_the_folder_above_shares_are_spared(local, tuned):
    folder = new_destination(local)
    put_all(local, folder, {**tuned("top.onnx", "inner/w.bin"), "inner/model.onnx": tuned()["model.onnx"]})
    assert_refused_and_harmless(local, folder, source_of(local, tuned()), ONE_NAME, "inner/model.onnx", "top.onnx")


def test_weights_of_no_known_model_are_spared(local, tuned):
    folder = new_destination(local)
    local.put(b"for a runtime of which nothing is known", f"{folder}/w.bin")
    assert_refused_and_harmless(local, folder, source_of(local, tuned()), ONE_NAME, "model.onnx", "no part of")


def test_a_model_that_lacks_its_weights_is_given_no_others(local, tuned):
    folder = new_destination(local)
    local.put(tuned()["model.onnx"], f"{folder}/uploading.onnx")
    assert_refused_and_harmless(local, folder, source_of(local, tuned()), ONE_NAME, "model.onnx", "uploading.onnx")


def test_a_destinations_own_weights_are_replaced_whoever_wrote_them(deployed, tuned, tmp_path):
    folder, first, second = new_destination(deployed), tuned(), tuned()
    put_all(deployed, folder, tuned())
    sources = [source_of(deployed, files) for files in (first, second)]
    deployed.run(sources[1], ONE_NAME)  # so that the cache finds the very graph file in place, but not its weights
    for files, source in zip((first, second), sources, strict=True):
        job = deployed.run(source, ONE_NAME, destination=f"{folder}/model.onnx", overwrite=True)
        assert (ending(job), job["attempt"]) == ("succeeded", 1)
        assert outputs(contents(deployed, folder), tmp_path) == outputs(files, tmp_path)


def test_weights_that_an_earlier_result_left_are_still_the_destinations(local, tuned):
    destination = f"{new_destination(local)}/model.onnx"
    for pipeline in (ONE_NAME, {"steps": [], "save": {"weights": "inline"}}, ONE_NAME):
        job = local.run(source_of(local, tuned()), pipeline, destination=destination, overwrite=True)
        assert ending(job) == "succeeded"


@pytest.mark.parametrize("location", ["w.bin", "deep/er/w.onnx"])
def test_a_destination_that_is_the_sources_weights_is_refused(deployed, tuned, location):
    folder = new_destination(deployed)
    put_all(deployed, folder, tuned(location=location))
    assert_refused_and_harmless(deployed, folder, f"{folder}/model.onnx", [], location, "made from")


@pytest.mark.parametrize("location", ["w.onnx", "deep/er/w.bin"])
def test_a_destination_that_is_another_models_weights_is_refused(local, tuned, location):
    folder = new_destination(local)
    put_all(local, folder, tuned(location=location))
    assert_refused_and_harmless(local, folder, local.put(fresh_model()), [], location, "weights")


@pytest.mark.parametrize("cache", [False, True])
def test_an_edit_that_keeps_size_and_metadata_is_noticed_and_repaired(deployed, tuned, cache):
    folder, source = new_destination(deployed), source_of(deployed, tuned())
    first = deployed.run(source, destination=f"{folder}/model.onnx")
    published = {file["name"]: deployed.get(f"{folder}/{file['name']}") for file in first["result"]["files"]}
    for name, content in published.items():
        bucket, key = f"{folder}/{name}".removeprefix("s3://").split("/", 1)
        metadata = deployed.s3.client.head_object(Bucket=bucket, Key=key)["Metadata"]
        deployed.s3.client.put_object(Bucket=bucket, Key=key, Body=content[::-1], Metadata=metadata)

    job = deployed.run(source, destination=f"{folder}/model.onnx", overwrite=True, cache=cache)
    assert ending(job) == "succeeded"
    assert {name: deployed.get(f"{folder}/{name}") for name in published} == published
    deployed.s3.client.put_object(Bucket=bucket, Key=key, Body=content[::-1], Metadata=metadata)
    assert deployed.http.get(f"/v1/jobs/{job['id']}/files/{name}").status_code == 404


# Newer results


def slow_model():
    return parse(f"""
        g{secrets.token_hex(6)} (float[2] x) => (float[2] y) <int64 trips = {{5000}}, bool always = {{1}}> {{
            y = Loop(trips, always, x) <body = turn (int64 i, bool go, float[2] a) => (bool again, float[2] b) {{
                again = Identity(go)
                b = Sin(a)
            }}>
        }}
    """)


@contextmanager
def held_after_its_fetch(mill, source, **options):
    """Submit a job, and pause its sandbox process until the block ends."""

    def pause():
        for process in mill.workers[0].descendants():
            with suppress(psutil.NoSuchProcess, OSError):
                folder = Path(process.cwd())
                if folder.name.startswith(job["id"]) and (folder / "result").exists():
                    process.suspend()
                    return process
        return None

    job = mill.submit(source, renaming("y", "z"), overwrite=True, **options)
    child = eventually(pause, pause=0.002)
    try:
        yield job
    finally:
        child.resume()


def test_a_slow_job_on_an_old_source_spares_the_result_of_the_new_one(mill):
    source, destination = mill.put(slow_model()), f"{new_destination(mill)}/model.onnx"
    with held_after_its_fetch(mill, source, destination=destination) as slow:
        mill.put(fresh_model(), source)
        fast = mill.run(source, renaming("y", "z"), destination=destination, overwrite=True)
        newer = mill.get(destination)
    slow = mill.wait(slow)
    assert (ending(slow), mill.get(destination)) == ("superseded", newer)
    assert slow["error"]["details"] == {"newer_job": fast["id"]}


def test_a_job_in_place_does_not_replace_a_source_that_it_has_not_read(local, tmp_path):
    source, newer = local.put(slow_model(), f"{new_destination(local)}/model.onnx"), fresh_model()
    with held_after_its_fetch(local, source, destination=source) as job:
        local.put(newer, source)
    result = ir.load(local.download(local.wait(job), tmp_path))
    assert (result.graph.name, result.graph.outputs[0].name) == (newer.graph.name, "z")


def test_a_retry_replaces_a_later_jobs_result_only_with_that_of_a_newer_source(local):
    def retried(*, is_one_source):
        source, destination = local.put(b"not yet a model"), f"{new_destination(local)}/model.onnx"
        early = local.run(source, destination=destination, overwrite=True)
        local.run(local.put(fresh_model(), source if is_one_source else None), destination=destination)
        local.put(fresh_model(), source)
        return ending(local.wait(local.http.post(f"/v1/jobs/{early['id']}/retry").json()))

    assert (retried(is_one_source=False), retried(is_one_source=True)) == ("superseded", "succeeded")


# Copied files


def test_a_batch_copies_none_of_its_own_models(deployed, tuned, tmp_path):
    files = {**tuned("a.onnx", "a.onnx_data"), **tuned("b.onnx", "b.onnx_data"), "vocab.txt": b"words"}
    files["left-out.onnx"] = files["a.onnx"]
    folder, pipeline = new_destination(deployed), renaming("y", "z")
    options = {"destination": folder, "copy": ["*"], "exclude": ["left-out*"], "overwrite": True}
    batch = run_batch(deployed.http, fill(deployed, files), pipeline, **options)
    assert counts(batch) == {"succeeded": 2}
    for row in report_of(deployed.http, batch)["rows"]:
        result = deployed.job({"id": row["job_id"]})["result"]
        assert {"a.onnx", "b.onnx"} & {file["name"] for file in result["files"][1:]} == set()
        assert ir.load(deployed.download(deployed.job({"id": row["job_id"]}), tmp_path)).graph.outputs[0].name == "z"
    copied = contents(deployed, folder)
    assert "b.onnx_data" not in copied and copied["vocab.txt"] == b"words"
    assert outputs(copied, tmp_path, "left-out.onnx") == outputs(files, tmp_path, "a.onnx")


def test_a_trigger_copies_none_of_the_models_that_it_watches(local):
    source, name = (
        fill(local, {"a.onnx": fresh_model(), "b.onnx": fresh_model(), "vocab.txt": b"w"}),
        secrets.token_hex(4),
    )
    trigger = {"provider": "generic", "secret": "the-senders-secret", "pipeline": {"steps": []}, "copy": ["*"]}
    local.http.put(f"/v1/triggers/{name}", json=trigger).raise_for_status()
    with local.client(trigger["secret"]) as sender:
        [delivery] = sender.post(f"/v1/hooks/{name}", json={"source": f"{source}/a.onnx"}).json()["items"]
    files = local.wait({"id": delivery["job_id"]})["result"]["files"]
    assert [file["name"] for file in files] == ["a.onnx", "vocab.txt"]


def test_a_copy_does_not_replace_a_result(local):
    source, folder = fill(local, {"a.onnx": fresh_model(), "b.onnx": fresh_model()}), new_destination(local)
    local.run(f"{source}/b.onnx", renaming("y", "z"), destination=f"{folder}/b.onnx")
    assert_refused_and_harmless(local, folder, f"{source}/a.onnx", [], "a.onnx", "another model", copy=["*"])


@pytest.mark.parametrize(
    ("ours", "theirs", "succeeded"),
    [
        ({"tokenizer.json": b"a"}, {"tokenizer.json": b"b"}, 1),
        ({"tokenizer.json": b"a"}, {"tokenizer.model": b"b"}, 1),
        ({"tokenizer.json": b"a"}, {}, 1),
        ({"tokenizer.json": b"same"}, {"tokenizer.json": b"same"}, 2),
        ({"a.labels": b"a"}, {"b.labels": b"b"}, 2),
    ],
)
def test_no_model_lands_beside_anothers_tokenizer(deployed, ours, theirs, succeeded):
    models = {"a": ours, "b": theirs}
    files = {f"{name}/{path}": content for name in models for path, content in models[name].items()}
    source = fill(deployed, {**files, "a/model.onnx": fresh_model(), "b/model.onnx": fresh_model()})
    folder = new_destination(deployed)
    options = {"destination": f"{folder}/{{model}}.onnx", "copy": ["tokenizer*", "*.labels"], "overwrite": True}
    assert counts(run_batch(deployed.http, source, {"steps": []}, **options))["succeeded"] == succeeded
    found = contents(deployed, folder)
    expected = {path: content for name in models if f"{name}.onnx" in found for path, content in models[name].items()}
    assert {path: content for path, content in found.items() if ".onnx" not in path} == expected


def test_a_new_version_of_a_folder_replaces_all_that_its_models_share(local):
    folder = new_destination(local)
    for shared in ({"tokenizer.json": b"one", "tokenizer.extra": b"one"}, {"tokenizer.json": b"two"}):
        source = fill(local, {"encoder.onnx": fresh_model(), "decoder.onnx": fresh_model(), **shared})
        batch = run_batch(local.http, source, {"steps": []}, destination=folder, copy=["tokenizer*"], overwrite=True)
        assert counts(batch) == {"succeeded": 2}
        assert {name: content for name, content in contents(local, folder).items() if ".onnx" not in name} == shared


def test_the_tokenizer_of_a_model_of_no_job_is_replaced_only_with_that_model(local):
    folder, source = new_destination(local), source_of(local, {"model.onnx": fresh_model(), "tokenizer.json": b"new"})
    put_all(local, folder, {"theirs.onnx": fresh_model(), "tokenizer.json": b"old"})
    assert_refused_and_harmless(local, folder, source, [], "ours.onnx", "theirs.onnx", copy=["tok*"])
    local.run(source, destination=f"{folder}/theirs.onnx", copy=["tok*"], overwrite=True)
    assert local.get(f"{folder}/tokenizer.json") == b"new"


# Batches that write among their sources


@pytest.mark.parametrize("listed", ["own folder", "folder above", "named"])
def test_a_source_that_is_named_like_a_result_stops_the_batch(deployed, listed):
    top = new_destination(deployed)
    put_all(deployed, f"{top}/m", {"a.onnx": fresh_model(), "a_v2.onnx": fresh_model()})
    before, request = contents(deployed, top), {"pipeline": {"steps": []}, "overwrite": True}
    request["destination"] = f"{top}/m/{{stem}}_v2.onnx"
    if listed == "named":
        refusal = deployed.http.post(
            "/v1/batches", json={**request, "sources": [f"{top}/{name}" for name in before]}
        ).json()
    else:
        refusal = run_batch(deployed.http, f"{top}/m" if listed == "own folder" else top, **request)["error"]
    assert refusal and refusal.get("code") == "destination_conflict"
    assert contents(deployed, top) == before


def test_a_batch_knows_its_own_results_until_they_are_replaced(local):
    folder = new_destination(local)
    local.put(fresh_model(), f"{folder}/a.onnx")

    def run():
        return run_batch(local.http, folder, {"steps": []}, destination=f"{folder}/{{stem}}_v2.onnx", overwrite=True)

    assert [counts(run()), counts(run())] == [{"succeeded": 1}] * 2
    local.put(fresh_model(), f"{folder}/a_v2.onnx")
    assert run()["state"] == "failed"
