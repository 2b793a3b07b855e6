"""`defnet serve`, as a real server on the loopback address."""

import base64
import http.client
import json
import os
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import PATIENT, defnet, dicom, encode, refusal, rows, start, wait_for, without

TOKEN = "a-token-for-these-tests"
# Lets a test hold the network still, or break it, through files.
CONTROLLED = """
import os, time
from defnet_deploy.backends.onnx_cpu import CpuBackend
run = CpuBackend.run
def controlled(self, tiles):
    while os.path.exists("hold"):
        time.sleep(0.01)
    if os.path.exists("break"):
        raise RuntimeError("the device is lost")
    return run(self, tiles)
CpuBackend.run = controlled
"""


class Server:
    def __init__(self, process):
        self.process = process
        self.port = next(int(found[1]) for line in process.stdout if (found := re.match(r"Serving at .*:(\d+)", line)))

    def ask(self, path, body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            content = response.read()
        return response, json.loads(content) if content.startswith(b"{") else content.decode()

    def status(self, *arguments, **headers):
        return self.ask(*arguments, **headers)[0].status

    def stall(self, length):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=120)
        connection.sendall(f"POST /segment HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\nab".encode())
        return connection

    def wait_for_requests(self, count):
        wait_for(lambda: f"defnet_requests_in_flight {count}.0" in self.ask("/metrics")[1])


@contextmanager
def serving(*options, **settings):
    with start("serve", "--port", 0, "--backend", "cpu", *options, **settings) as process:
        try:
            yield Server(process)
        finally:
            process.kill()


@pytest.fixture
def photo(rgb):
    return encode(rgb, "JPEG")


@pytest.mark.parametrize("workers", [2, 9], ids=["threads", "processes"])
def test_gives_the_same_fields_and_files_as_segment(workers, photo):
    Path("a.jpg").write_bytes(photo)
    defnet("segment", "a.jpg", "--backend", "cpu", "--pixel-size", 17, "--save", "veins,overlay")
    with serving("--workers", workers) as server:
        _, answer = server.ask("/segment?pixel_size=17&save=veins,overlay", photo)
        schema = server.ask("/openapi.json")[1]["paths"]["/segment"]["post"]["responses"]["200"]
        assert server.ask("/segment", photo)[1]["mask"] == answer["mask"]
    assert answer.keys() <= schema["content"]["application/json"]["schema"]["properties"].keys()
    for column, cell in rows()["a.jpg"].items():
        if column in ("mask", "veins", "overlay"):
            assert base64.b64decode(answer[column]) == Path("defnet-out", cell).read_bytes()
        elif column not in ("image", "duplicate_of", "excluded", "reviewed", "reviewed_earlier", "grade_source"):
            assert answer[column] == (float(cell) if re.fullmatch(r"\d+\.?\d*", cell) else cell or None)


def test_every_client_gets_its_own_answer_and_nothing_is_kept(rgb, tmp_path):
    small = rgb[::2, ::2]
    bodies = [dicom(np.pad(small, ((0, 0), (0, index), (0, 0))))[: None if index % 10 else 5000] for index in range(32)]
    with (
        serving(env=os.environ | {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}) as server,
        ThreadPoolExecutor(32) as pool,
    ):
        answers = list(pool.map(lambda body: server.ask("/segment", body), bodies))
        assert server.status(f"/segment?name={PATIENT}", bodies[1]) == 400
        assert server.status("/segment?save=masks", bodies[1]) == 400
        assert server.status("/segment", bodies[1], **{"Content-Type": "multipart/form-data; boundary=x"}) == 415
        assert (server.status("/docs"), server.status("/redoc"), server.status("/health")) == (404, 404, 200)
        assert server.status("/segment", bodies[1], Host="example.invalid") == 403
        assert server.status("/segment", bodies[1], Origin="https://example.invalid") == 403
        assert 'defnet_requests_total{code="422"} 4.0' in server.ask("/metrics")[1]
        server.process.terminate()
        assert server.process.communicate()[0] == ""
    for index, (response, answer) in enumerate(answers):
        if index % 10:
            assert (response.status, answer["width"]) == (200, small.shape[1] + index)
        else:
            assert (response.status, answer["error"].split(":")[0]) == (422, "damaged")
        assert PATIENT not in str(answer)
    assert not list(tmp_path.iterdir())


def test_limits_hold_and_sigterm_finishes_the_requests_in_flight(photo):
    options = "--workers", 1, "--queue", 1, "--max-body", 1
    with serving(*options, prelude=CONTROLLED) as server, ThreadPoolExecutor(2) as pool:
        with server.stall(10**6 + 1) as connection:
            assert b" 413 " in connection.recv(1000)
        assert server.status("/segment", iter([bytes(600_000)] * 2)) == 413
        with ExitStack() as stalled:
            for _ in range(5):
                stalled.enter_context(server.stall(1000))
            assert server.status("/segment", photo) == 200

        Path("hold").touch()
        held = [pool.submit(server.status, "/segment", photo) for _ in range(2)]
        server.wait_for_requests(2)
        response, _ = server.ask("/segment", photo)
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(2)
        Path("hold").unlink()
        assert [each.result() for each in held] == [200, 200]
        assert (server.process.communicate()[0], server.process.returncode) == ("", 0)


def test_a_stalled_upload_ends_and_a_backend_fault_fails_health(photo):
    with serving("--upload-timeout", 2, prelude=CONTROLLED) as server:
        with server.stall(1000) as connection:
            assert b" 408 " in connection.recv(1000)
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
            connection.sendall(b"POST /segment HTTP/1.1\r\nHo")
            assert connection.recv(1000) == b""
        assert (server.status("/segment/", photo), server.status("/segment?pixel_size=0.02", photo)) == (404, 422)
        Path("break").touch()
        assert (server.status("/health"), server.status("/segment", photo), server.status("/health")) == (200, 500, 503)


def test_lost_workers_are_never_blamed_on_the_photo(photo):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(
        "import os, sys\nif os.path.exists('no start'): os._exit(9)\n"
        "sys.addaudithook(lambda _, about: 'answer' in about and os.path.exists('crash') and os._exit(9))"
    )
    in_children = "import sys; sys.path.insert(0, 'site')"
    with serving("--workers", 9, prelude=CONTROLLED + in_children) as server, ThreadPoolExecutor(2) as pool:
        parent = psutil.Process(server.process.pid)
        assert server.status("/segment", photo) == 200
        parent.children()[0].kill()
        assert server.status("/segment", photo) == 200
        for fault, status in (("crash", 500), ("no start", 503)):
            Path(fault).touch()
            assert (server.status("/segment", photo), server.status("/health")) == (status, 200)
            Path(fault).unlink()

        assert server.status("/segment", photo) == 200
        Path("hold").touch()
        held = pool.submit(server.status, "/segment", photo)
        server.wait_for_requests(1)
        Path("no start").touch()  # So only the worker that has the photo can finish it.
        for process in (*parent.children(), parent):  # as systemd and Slurm do
            process.terminate()
        Path("hold").unlink()
        assert (held.result(), server.process.wait()) == (200, 0)


def test_replies_are_not_held_back_and_a_405_names_the_right_method():
    watched = """
import socket
from uvicorn.protocols.http.h11_impl import H11Protocol
receive = H11Protocol.data_received
def watched(self, data):
    if not self.transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY):
        open("delayed", "w").close()
    receive(self, data)
H11Protocol.data_received = watched
"""
    with serving(prelude=watched) as server:
        response, _ = server.ask("/segment")
    assert not Path("delayed").exists()
    assert (response.status, response.getheader("Allow")) == (405, "POST")


def test_a_broken_chunked_body_is_answered_once_and_not_logged():
    def chunked(request, body):
        connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        connection.sendall(
            f"{request} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n{body}".encode()
        )
        return connection

    def answer(connection):
        response = http.client.HTTPResponse(connection)
        response.begin()
        return response.status, response.read()

    with serving() as server:
        chunked("POST /segment", "9\r\nab").close()
        for request in ("POST /segment", "POST /nowhere", "GET /health", "HEAD /health"):
            with chunked(request, "2\r\nab\r\nno size\r\n") as connection:
                status, body = answer(connection)
                assert (status, json.loads(body)["error"]) == (400, "the request is not valid HTTP")
        with chunked("POST /nowhere", "2\r\nab\r\n") as connection:
            assert answer(connection)[0] == 404
            connection.sendall(b"no size\r\n")
            assert connection.recv(1000) == b""
        assert server.status("/health") == 200
        server.process.terminate()
        assert server.process.communicate()[0] == ""


def test_a_token_is_demanded_and_fastapis_telemetry_is_off(photo):
    watched = """
import fastapi.telemetry._asgi as telemetry, opentelemetry.trace as trace
class Provider(trace.TracerProvider):
    def get_tracer(self, *_, **__):
        open("traced", "w").close()
        return trace.NoOpTracer()
trace.set_tracer_provider(Provider())
"""
    Path("token").write_text(f"{TOKEN}\n", "utf-8-sig", newline="\r\n")
    with serving("--token-file", "token", prelude=watched) as server:
        assert (server.status("/segment", photo), server.status("/metrics"), server.status("/health")) == (
            401,
            401,
            200,
        )
        assert server.status("/segment", photo, Authorization=f"Bearer {TOKEN}x") == 401
        assert server.status("/segment", photo, Authorization=f"Bearer {TOKEN}") == 200
    assert not Path("traced").exists()


def test_refuses_to_start_unsafely():
    never_binds = "import socket; socket.create_server = None"
    assert "needs a token" in refusal("serve", "--host", "0.0.0.0", prelude=never_binds)
    assert "at least 16" in refusal("serve", env=os.environ | {"DEFNET_TOKEN": ""}, prelude=never_binds)
    assert ".[serve]" in refusal("serve", prelude=without("fastapi"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal("serve", "--port", taken.getsockname()[1])


def test_metrics_name_the_models_and_count_grades_and_reasons(photo, rgb):
    with serving() as server:
        _, measured = server.ask("/segment?measure=true", photo)
        _, dark = server.ask("/segment", encode(rgb // 6, "JPEG"))
        server.ask("/segment", photo)
        server.ask("/segment", b"no picture")
        families = text_string_to_metric_families(server.ask("/metrics")[1])
    found = {family.name: [(each.labels, each.value) for each in family.samples] for family in families}
    vessels = {"kind": "vessels", "name": "bundled", "hash": dark["model"], "backend": "cpu", "precision": "fp32"}
    assert (vessels, 1) in found["defnet_model_info"]
    assert {labels["kind"] for labels, _ in found["defnet_model_info"]} >= {"arteries", "landmarks"}
    assert found["defnet_quality"] == [
        ({"grade": "good", "reason": ""}, 2),
        ({"grade": "poor", "reason": dark["quality_reason"]}, 1),
    ]
    calibres = {"grade": measured["calibre_quality"], "reason": measured["calibre_reason"] or ""}
    assert found["defnet_calibre_quality"] == [(calibres, 1)]
    assert found["defnet_failed_photos"] == [({"cause": "not an image"}, 1)]
