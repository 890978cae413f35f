"""A local run or save replaces its destination's own files, and none that another model needs."""

import shutil
from pathlib import Path

import onnx
import pytest

import onnxmill
from onnxmill.core.options import SaveOptions
from onnxmill.files import placing
from onnxmill.files.ownership import weights_named_in
from onnxmill.files.writing import write_model
from tests.support.job_models import with_weights

ONE_NAME = {"steps": [], "save": {"weights_name": "w.bin"}}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def by_run(source, output, weights_name=None):
    onnxmill.run({"steps": [], "save": {"weights_name": weights_name}}, source, output)


def by_save(source, output, weights_name=None):
    onnxmill.save(onnxmill.load(source), output, weights_name=weights_name)


@pytest.fixture(params=[by_run, by_save])
def refuses(request, tmp_path):
    def check(reason, *arguments):
        before = contents(tmp_path)
        with pytest.raises(onnxmill.Error, match=reason) as caught:
            request.param(*arguments)
        assert (caught.value.code, contents(tmp_path)) == ("write_failed", before)

    return check


@pytest.mark.parametrize("sharer", ["other.onnx", "model.onnx.bak", "other.textproto", "other.json", "other.onnxtxt"])
def test_weights_that_two_models_share_are_spared(refuses, tmp_path, sharer):
    output = with_weights(tmp_path / "out", seed=1)
    onnx.save(onnx.load(output, load_external_data=False), output.with_name(sharer))
    refuses(sharer, with_weights(tmp_path / "new", seed=2), output, "w.bin")


@pytest.mark.parametrize("location", ["w.bin", "w.onnx", "data/w.onnx", "deep/er/w.bin"])
def test_an_output_that_is_the_sources_weights_is_refused(refuses, tmp_path, location):
    source = with_weights(tmp_path / "m", location=location)
    refuses("weights", source, source.parent / location)


def test_a_model_that_lacks_its_weights_is_given_no_others(refuses, tmp_path):
    with_weights(tmp_path / "out", seed=1).with_name("w.bin").unlink()
    refuses("would take", with_weights(tmp_path / "new", seed=2), tmp_path / "out" / "new.onnx", "w.bin")


def test_a_link_to_the_destination_is_no_other_model(tmp_path):
    output, source = with_weights(tmp_path / "out", seed=1), with_weights(tmp_path / "new", seed=2)
    output.with_name("latest.onnx").symlink_to("model.onnx")
    onnxmill.run(ONE_NAME, source, output)
    assert output.with_name("w.bin").read_bytes() == source.with_name("w.bin").read_bytes()


@pytest.mark.parametrize("replaced", ["model.onnx", "w.bin"])
def test_a_slow_run_on_an_old_source_spares_the_result_of_the_new_one(tmp_path, replaced):
    source, newer, output = with_weights(tmp_path / "a"), with_weights(tmp_path / "b", seed=2), tmp_path / "out.onnx"
    pipeline, seen = {"steps": [], "verify": {"level": "none"}}, []

    def overtake(stage, _):
        if stage == "verify":
            newer.with_name(replaced).replace(source.with_name(replaced))
            onnxmill.run({"steps": [{"type": "rename_tensors", "names": {"y": "z"}}]}, source, output)
            seen.append(output.read_bytes())

    with pytest.raises(onnxmill.Error, match="something newer"):
        onnxmill.run(pipeline, source, output, progress=overtake)
    assert [output.read_bytes()] == seen


def test_several_graphs_are_placed_all_or_none(tmp_path, monkeypatch):
    def place(seed):
        staging, model = tmp_path / "staging", onnxmill.load(with_weights(tmp_path / str(seed), seed=seed))
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        options = SaveOptions(weights_name="w.bin")
        models = [write_model(model, staging / name, options, {}) for name in ("m.onnx", "m.small.onnx")]
        placing.move_into_place(models, staging / "m.onnx", tmp_path / "out" / "m.onnx")
        return contents(tmp_path / "out")

    def fail_at_the_last_move(path, target):
        if path == tmp_path / "staging" / "m.onnx":
            raise OSError(5, "Input/output error")
        return replace(path, target)

    first, replace = place(1), Path.replace
    with monkeypatch.context() as patch, pytest.raises(onnxmill.Error, match="Input/output"):
        patch.setattr(Path, "replace", fail_at_the_last_move)
        place(2)
    assert contents(tmp_path / "out") == first
    second = place(2)
    assert second.keys() == first.keys() and second["w.bin"] == (tmp_path / "2" / "w.bin").read_bytes()


@pytest.mark.parametrize("location", ["w.bin", "größe/" + "w" * 200])
@pytest.mark.parametrize("chunk_bytes", [1, 7, 4096])
def test_weights_are_found_wherever_a_chunk_ends(tmp_path, location, chunk_bytes):
    graph = with_weights(tmp_path, location=location).read_bytes()
    chunks = (graph[start : start + chunk_bytes] for start in range(0, len(graph), chunk_bytes))
    assert weights_named_in(chunks) == {location}
