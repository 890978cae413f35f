"""Steps from other packages: `examples/plugin`, really installed, and some that misbehave."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pytest

import onnxmill
from tests.support.deployments import ONNXMILL
from tests.support.models import parse

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
CUBE = "g (float[n,3] x) => (float[n,3] y) <float three = {3}> { c = Pow(x, three)\n y = Neg(c) }"
PIPELINE = {"steps": [{"type": "expand_powers", "max_exponent": 3}]}


def install(package, target):
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--upgrade", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, package], check=True, capture_output=True)
    return {"PYTHONPATH": str(target)}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return install(EXAMPLE, tmp_path_factory.mktemp("packages"))


@pytest.fixture
def source(tmp_path):
    onnxmill.save(parse(CUBE), tmp_path / "cube.onnx")
    (tmp_path / "pipeline.json").write_text(json.dumps(PIPELINE))
    return tmp_path / "cube.onnx"


def command(environment, *arguments, cwd):
    return subprocess.run(
        [*ONNXMILL, *arguments], env=os.environ | environment, cwd=cwd, capture_output=True, text=True
    )


def test_an_installed_step_runs_from_the_command_line_and_is_in_the_schema(installed, source, tmp_path):
    done = command(installed, "run", "pipeline.json", source, "-o", "out.onnx", cwd=tmp_path)
    assert "powers written as products: 1" in done.stdout and "numeric" in done.stdout, done.stderr
    assert [node.op_type for node in onnxmill.load(tmp_path / "out.onnx").graph] == ["Mul", "Mul", "Neg"]
    schema = json.loads(command(installed, "schema", cwd=tmp_path).stdout)
    assert schema["$defs"]["ExpandPowers"]["properties"]["max_exponent"]["maximum"] == 16
    assert "expand_powers" in schema["properties"]["steps"]["items"]["discriminator"]["mapping"]


def test_a_service_runs_it_for_a_client_without_it_and_tells_its_versions_apart(installed, source, deploy, tmp_path):
    packages = shutil.copytree(installed["PYTHONPATH"], tmp_path / "packages")
    mill = deploy(env={"PYTHONPATH": str(packages)})
    with pytest.raises(onnxmill.Error, match="unknown step type 'expand_powers'"):
        onnxmill.Pipeline.parse(PIPELINE)
    with onnxmill.Client(mill.url, mill.key) as client:
        with pytest.raises(onnxmill.Error, match="Did you mean 'expand_powers'"):
            client.submit({"steps": [{"type": "expand_power"}]}, source)
        with pytest.raises(onnxmill.Error, match=r"steps\[0\].expand_powers.max_exponent"):
            client.submit({"steps": [{"type": "expand_powers", "max_exponent": 99}]}, source)

        def run():
            job = client.wait(client.submit(tmp_path / "pipeline.json", source))
            tools = mill.sql("SELECT tools FROM provenance WHERE job_id = :job", job=job.id)[0]["tools"]
            return job, json.loads(tools)["onnxmill-expand-powers"]

        (first, version), (again, _) = run(), run()
        assert first.result.report.steps[0].findings == ["powers written as products: 1"]
        assert (version, first.result.cached, again.result.cached) == ("1.0.0", False, True)
        (metadata,) = packages.glob("*.dist-info/METADATA")
        metadata.write_text(metadata.read_text().replace("Version: 1.0.0", "Version: 1.1.0"))
        upgraded, version = run()
        assert (version, upgraded.result.cached) == ("1.1.0", False)
    assert "ExpandPowers" in mill.http.get("/openapi.json").json()["components"]["schemas"]


def test_a_step_that_cannot_be_loaded_harms_only_its_own_pipelines(installed, source, tmp_path):
    packages = shutil.copytree(installed["PYTHONPATH"], tmp_path / "packages")
    (packages / "onnxmill_expand_powers.py").write_text("import not_installed")
    broken = {"PYTHONPATH": str(packages)}
    done = command(broken, "run", "pipeline.json", source, "-o", "out.onnx", cwd=tmp_path)
    assert done.returncode and "plugin_failed" in done.stderr and "not_installed" in done.stderr
    assert "Simplify" in json.loads(command(broken, "schema", cwd=tmp_path).stdout)["$defs"]


class Misbehaving(onnxmill.Step):
    type: Literal["misbehaving"] = "misbehaving"
    how: str

    def apply(self, model, context):
        if self.how == "raises":
            raise KeyError("oops")
        if self.how == "computes otherwise":
            model.graph[-1].op_type = "Abs"
        else:
            model.graph.outputs[0].name = "z"
        renames = onnxmill.Renames(tensors={"y": "z"} if self.how == "renames and says so" else {})
        return onnxmill.StepReport(type=self.type, changed=True), onnxmill.Claim(renames=renames)


@pytest.mark.parametrize(
    ("how", "code"),
    [("raises", "plugin_failed"), ("computes otherwise", "verification_failed"), ("renames", "verification_failed")],
)
def test_a_step_is_held_to_its_claim(source, tmp_path, how, code):
    with pytest.raises(onnxmill.Error) as caught:
        onnxmill.run({"steps": [Misbehaving(how=how)]}, source, tmp_path / "out.onnx")
    assert (caught.value.code, caught.value.step) == (code, "misbehaving")
    assert not (tmp_path / "out.onnx").exists()


def test_a_claim_lets_a_step_change_the_interface(source, tmp_path):
    report = onnxmill.run({"steps": [Misbehaving(how="renames and says so")]}, source, tmp_path / "out.onnx")
    assert (report.verification.level, report.after.outputs[0].name) == ("numeric", "z")
