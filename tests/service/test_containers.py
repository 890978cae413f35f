"""Memory in a cgroup, a full disk, a proxy in front, and a folder on NFS."""

import fcntl
import os
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from onnxmill.core import memory
from onnxmill.files.scratch import remove_abandoned, scratch_folder
from onnxmill_service.settings import Settings
from onnxmill_service.stores.contract import ConditionFailed
from onnxmill_service.stores.folder import FolderStore
from onnxmill_service.uris import Uri
from onnxmill_workers.app import WORKER_OWN_BYTES, job_memory
from tests.service.test_connections import api_on
from tests.service.test_stores import content

GIB = 2**30
MACHINE = {"proc/meminfo": f"MemTotal: {64 * 2**20} kB\nMemAvailable: {32 * 2**20} kB\n"}
CGROUPS = {
    "version 2, limited further up": {
        "proc/self/cgroup": "0::/pods/mine\n",
        "sys/fs/cgroup/pods/mine/memory.max": "max\n",
        "sys/fs/cgroup/pods/memory.max": f"{8 * GIB}\n",
        "sys/fs/cgroup/pods/memory.stat": f"anon {GIB}\nfile {6 * GIB}\nanon_thp 0\n",
    },
    "version 1, mounted at the top": {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{8 * GIB}\n",
        "sys/fs/cgroup/memory/memory.stat": f"cache {6 * GIB}\ntotal_rss {GIB}\n",
    },
}


@pytest.fixture
def kernel_says(tmp_path, monkeypatch):
    def write(files):
        for name, text in (MACHINE | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(memory, "ROOT", tmp_path)
    return write


@pytest.mark.parametrize("files", CGROUPS.values(), ids=CGROUPS)
def test_jobs_share_out_a_containers_memory(kernel_says, caplog, files):
    kernel_says(files)
    assert memory.spare_bytes() == 7 * GIB
    assert 4 * job_memory(Settings(), 4) + WORKER_OWN_BYTES == 8 * GIB
    assert not caplog.text
    assert job_memory(Settings(job_memory="8GiB"), 4) == 8 * GIB
    assert "do not fit" in caplog.text


def test_a_cgroup_without_a_limit_leaves_the_machines_memory(kernel_says):
    kernel_says({"proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{2**63 - 4096}"})
    assert (job_memory(Settings(), 4), memory.spare_bytes()) == (64 * GIB, 32 * GIB)


def test_sqlite_on_a_full_disk_is_not_ready(tmp_path, monkeypatch):
    _, api = api_on(f"sqlite:///{tmp_path}/test.db", tmp_path)
    with api:
        assert api.get("/readyz").status_code == 200
        full = shutil.disk_usage(tmp_path)._replace(free=0)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
        assert "full" in api.get("/readyz").json()["detail"]


@pytest.mark.parametrize(("origin", "is_secure"), [("https://mill.test", True), ("http://mill.test", False)])
def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(local, origin, is_secure):
    with local.client(None) as browser:
        answer = browser.post("/sign-in", data={"key": local.key}, headers={"Host": "mill.test", "Origin": origin})
    assert ("; Secure" in answer.headers["Set-Cookie"]) == is_secure


@pytest.fixture
def nfs(monkeypatch):
    """As between two hosts: a lock holds only on a plain file that is open for writing."""
    flock = fcntl.flock

    def shared_by_nfs(file, operation):
        descriptor = file if isinstance(file, int) else file.fileno()
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
            flock(file, operation)

    monkeypatch.setattr(fcntl, "flock", shared_by_nfs)


def test_of_writers_on_several_nfs_hosts_one_wins(nfs, tmp_path):
    uri, all_have_looked = Uri.of_path(tmp_path / "model.onnx"), threading.Barrier(4)

    class SlowStore(FolderStore):
        def stat(self, uri, version=None):
            found = super().stat(uri)
            with suppress(threading.BrokenBarrierError):
                all_have_looked.wait(0.5)
            return found

    def wins(data):
        with suppress(ConditionFailed):
            SlowStore().write(uri, content(data))
            return data

    with ThreadPoolExecutor(4) as hosts:
        winners = list(filter(None, hosts.map(wins, [b"a", b"b", b"c", b"d"])))
    assert winners == [path.read_bytes() for path in tmp_path.iterdir()]


def test_scratch_in_use_on_another_nfs_host_stays(nfs, tmp_path):
    with scratch_folder(tmp_path) as in_use:
        remove_abandoned(tmp_path)
        assert in_use.exists()
