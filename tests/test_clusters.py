"""A cluster's limits and file systems, all simulated on one machine."""

import signal
from pathlib import Path

import pytest
from support import defnet, refusal, rows, start, wait_for

from defnet_deploy import hardware
from defnet_deploy.locks import holding
from defnet_deploy.training.workspace import Workspace

# Each process is a node of its own.
NODE = "import errno, fcntl, os, socket; name = f'node{os.getpid()}'; socket.gethostname = lambda: name\n"
REFUSING = "def flock(*_): raise OSError(errno.{}, 'simulated')\nfcntl.flock = flock\n"
DISKS = {
    "node-local locks": NODE + "fcntl.flock = lambda *_: None\n",
    "no locks": NODE + REFUSING.format("ENOSYS"),
    "no lock daemon": NODE + REFUSING.format("ENOLCK"),
}
SHORT_LEASES = "import defnet_deploy.locks as locks; locks._LEASE_SECONDS, locks._RENEWAL_SECONDS = 1, 0.1\n"
HELD = """
import time, defnet_deploy.imaging.canvases.canvas as canvas
prepare = canvas.network_pixels
def held(*arguments):
    open("working", "w").close()
    while not os.path.exists("go"):
        time.sleep(0.01)
    return prepare(*arguments)
canvas.network_pixels = held
"""


@pytest.fixture
def at_work():
    """Starts a run, which stays in the middle of a photo until there is a file called `go`."""
    runs = []

    def started(*arguments, prelude):
        runs.append(run := start(*arguments, prelude=prelude))
        wait_for(lambda: Path("working").exists() or run.poll() is not None)
        assert run.poll() is None, run.communicate()[0]
        return run

    yield started
    for run in runs:
        with run:
            run.kill()


@pytest.mark.parametrize("disk", DISKS.values(), ids=DISKS)
def test_shards_on_two_nodes_keep_out_of_each_others_way(disk, photos, at_work):
    first = at_work("segment", photos, "--shard", "1/2", prelude=disk + HELD)
    assert "another run" in refusal("segment", photos, prelude=disk)
    defnet("segment", photos, "--shard", "2/2", prelude=disk)
    Path("go").touch()
    assert (first.communicate()[0].count("0 failed"), first.returncode) == (1, 0)
    assert [row["status"] for row in rows().values()] == ["ok"] * 3


def test_another_node_resumes_a_silent_run_which_stops_if_it_wakes(photos, at_work):
    disk = DISKS["no locks"] + SHORT_LEASES
    first = at_work("segment", photos, prelude=disk + HELD)
    first.send_signal(signal.SIGSTOP)
    assert "3 done" in defnet("segment", photos, prelude=disk, timeout=120)
    first.send_signal(signal.SIGCONT)
    assert "has lost its lock" in first.communicate(timeout=120)[0]
    assert first.returncode == 2


def test_a_lease_that_a_power_cut_left_empty_lapses(photos, finished):
    (finished / "journal/folder.lease").touch()
    assert "3 resumed" in defnet("segment", photos, prelude=SHORT_LEASES, timeout=120)


def test_a_second_node_may_not_train_in_the_same_folder(data):
    with holding(Workspace(Path("defnet-model")).lock):
        assert "another run is training" in refusal("train", data / "CHASE_DB1", prelude=DISKS["node-local locks"])


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/slurm/job_7/step_0",
            {
                "slurm/memory.max": "900000000",
                "slurm/job_7/memory.max": "500000000",
                "slurm/job_7/cpu.max": "250000 100000",
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/step_0/cpu.max": "max 100000",
                "slurm/job_8/memory.max": "1000",
            },
        ),
        (
            "5:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/batch\n0::/",
            {
                "memory/memory.limit_in_bytes": "9223372036854771712",
                "memory/slurm/job_7/memory.limit_in_bytes": "500000000",
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "cpu/batch/cpu.cfs_quota_us": "250000",
                "cpu/batch/cpu.cfs_period_us": "100000",
            },
        ),
        ("0::/not/mounted/here", {"memory.max": "500000000", "cpu.max": "300000 100000"}),
    ],
    ids=["v2", "v1", "container"],
)
def test_the_tightest_control_group_sets_the_limits(groups, files, tmp_path, monkeypatch):
    for name, content in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(hardware, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(hardware, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    assert (hardware.memory_limit(), hardware.available_cores()) == (500_000_000, 3)
