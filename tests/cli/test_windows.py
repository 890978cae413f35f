"""The library, the client and the local commands, in a Python that lacks what Windows lacks."""

import os
import subprocess
import sys
import time

import numpy as np

import onnxmill
from onnxmill.files import stored
from onnxmill.files.scratch import remove_abandoned, scratch_folder
from tests.support.job_models import with_weights
from tests.support.models import assert_same_outputs, floats

SITECUSTOMIZE = """
import mmap, os, signal, socket, sys

sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
absent = {
    os: "fork forkpty register_at_fork pread preadv pwrite killpg setsid getuid sysconf sched_getaffinity",
    mmap: "MADV_DONTNEED PROT_READ MAP_SHARED",
    signal: "SIGKILL SIGALRM SIGHUP alarm setitimer",
    socket: "AF_UNIX send_fds recv_fds",
}
for module, names in absent.items():
    for name in names.split():
        delattr(module, name)


class WindowsMap(mmap.mmap):
    madvise = property()


mmap.mmap = WindowsMap
with open(os.environ["STARTED"], "a", encoding="utf-8") as started:
    started.write("python\\n")
"""
PROGRAM = """
import onnxmill
from onnxmill.simplifier import spilling
from onnxmill_cli.main import run

spilling.MAX_HELD_BYTES = 0
for name in onnxmill.__all__:
    getattr(onnxmill, name)
onnxmill.save(onnxmill.load("model.onnx"), "inline.onnx", weights="inline")
steps = [{"type": "infer_shapes"}, {"type": "simplify"}, {"type": "convert_opset", "opset": 21}]
print(onnxmill.run({"steps": steps}, "inline.onnx", "library.onnx").verification.level)
for command in [
    "run pipeline.yaml model.onnx -o local.onnx",
    "inspect model.onnx",
    "diff model.onnx local.onnx",
    "submit pipeline.yaml model.onnx -o remote.onnx",
]:
    assert run(command.split()) == 0, command
"""


def test_a_verified_run_the_commands_and_the_client_need_nothing_of_posix(served, tmp_path):
    source = with_weights(tmp_path)
    (tmp_path / "pipeline.yaml").write_text("steps: [{type: simplify}]")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(SITECUSTOMIZE)
    paths = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": paths, "STARTED": str(tmp_path / "started")}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("numeric\n")
    assert len((tmp_path / "started").read_text().split()) > 1  # the models ran in a child that lacked the same
    for result in ("library", "local", "remote"):
        assert_same_outputs(source, tmp_path / f"{result}.onnx", {"x": floats(2, 64)})


def test_a_model_is_saved_over_its_own_file_without_holding_that_open(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "CAN_REPLACE_OPEN_FILES", False)
    monkeypatch.delattr(os, "pread")
    path = tmp_path / "inline.onnx"
    onnxmill.save(onnxmill.load(with_weights(tmp_path)), path, weights="inline")
    model = onnxmill.load(path)
    (weight,) = [value.const_value for value in model.graph.initializers.values() if value.const_value.size > 1000]
    before = weight.numpy()
    onnxmill.save(model, path, weights="external")
    assert not [link for link in os.scandir("/proc/self/fd") if os.path.realpath(link).startswith(str(path))]
    np.testing.assert_array_equal(weight.numpy(), before)


def test_without_locks_scratch_is_removed_only_when_it_is_old(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    with scratch_folder(tmp_path) as folder:
        remove_abandoned(tmp_path)
        assert folder.exists()
        in_two_days = time.time() + 2 * 86400
        monkeypatch.setattr(time, "time", lambda: in_two_days)
        remove_abandoned(tmp_path)
        assert not folder.exists()
