"""Against a real local Ray."""

import ipaddress
import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import defnet, many_photos, masks, refusal, rows, start, wait_for

pytest.importorskip("ray")


def test_same_results_on_loopback_although_a_worker_dies(rgb):
    photos = many_photos("photos", rgb, 20)
    (photos / "empty.jpg").touch()
    defnet("segment", photos, "-o", "alone", "--backend", "cpu", status=1)

    with start("segment", photos, "--ray", "local", "--backend", "cpu") as run:
        wait_for(lambda: run.poll() is not None or list(Path("defnet-out").glob("masks/*.png")))
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        commands, addresses = {}, set()
        for process in family:
            with suppress(psutil.Error):
                commands[process] = " ".join(process.cmdline())
                addresses |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
        next(process for process, command in commands.items() if "PhotoActor" in command).kill()
        output, _ = run.communicate(timeout=240)

    assert run.returncode == 1, output
    assert "Actors run cpu FP32" in output
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses), addresses
    assert not any("dashboard/dashboard.py" in command for command in commands.values())
    assert rows() == rows("alone")
    assert masks() == masks("alone")
    assert "0 done, 20 resumed" in defnet("segment", photos, status=1)


def test_a_cluster_that_declares_a_gpu(photos, finished):
    (photos / os.fsdecode(b"caf\xe9.jpg")).write_bytes((photos / "a.jpg").read_bytes())
    output = defnet(
        "segment", photos, "-o", "ray", "--ray", "local", env=os.environ | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}'}
    )
    assert "actors: 1" in output
    assert masks("ray") == masks() | {r"caf\xe9.jpg": masks()["a.jpg"]}


def test_a_backend_that_cannot_run_is_named(photos):
    assert "tensorrt backend cannot run" in refusal("segment", photos, "--ray", "local", "--backend", "tensorrt")
