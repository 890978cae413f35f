import shlex

from tests.cli.demo import demo, paste, printed_line
from tests.support.deployments import ONNXMILL

CORE_STEPS = ["infer_shapes", "rename_axes", "convert_opset", "rewrite", "extract"]


def test_the_demo_runs_twice_on_one_folder_and_its_lines_can_be_pasted(tmp_path):
    folder = tmp_path / "Ann's models"
    folder.mkdir()
    with demo(ONNXMILL, folder) as up:
        assert all(step in up.log for step in CORE_STEPS) and "numeric" in up.log
        key = (folder / ".onnxmill/api-key").read_text().strip()
        assert key not in printed_line(up, "curl")
        pasted = paste(printed_line(up, "curl"))
        jobs = f"{printed_line(up, 'export')}; {shlex.join(ONNXMILL)} jobs --json"
        assert paste(f"{jobs} {pasted['id']} --wait")["state"] == "succeeded"
    with demo(ONNXMILL, folder) as up:
        second, _, first = paste(f"{printed_line(up, 'export')}; {shlex.join(ONNXMILL)} jobs --json")["items"]
        assert all(step in up.log for step in CORE_STEPS)
        assert printed_line(up, "http://").endswith(f"/sign-in?next=/jobs/{second['id']}#{key}")
    assert first["result"]["digest"] == second["result"]["digest"]
    report = first["result"]["report"]
    assert [step["type"] for step in report["steps"] if step["changed"]] == CORE_STEPS
    assert report["verification"]["level"] == "numeric"
