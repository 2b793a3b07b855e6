"""`defnet serve` on the loopback address: 32 clients against `defnet segment` on the same files, and one client alone.

A tenth of the files are cut short. The clients share the machine with the server. Run this on an idle one.
"""

import base64
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from common import argument_parser, post, record, service

from defnet_deploy.benchmarking.timed_run import time_segment

CLIENTS, FILES, ROUNDS = 32, 240, 4


def is_right(status, answer, mask):
    return status == 200 and base64.b64decode(answer["mask"]) == mask.read_bytes() if mask.exists() else status == 422


def main():
    data = argument_parser(__doc__).parse_args().data
    large, small = sorted(data.glob("HRF/images/*"))[:20], sorted(data.glob("CHASE_DB1/*.jpg"))
    contents = [path.read_bytes() for path in large + small]
    bodies = [contents[index % len(contents)] if index % 10 else contents[0][:50_000] for index in range(FILES)]
    with tempfile.TemporaryDirectory() as scratch, service() as (server, port):
        (photos := Path(scratch, "photos")).mkdir()
        for index, body in enumerate(bodies):
            (photos / f"{index}.jpg").write_bytes(body)
        segment = time_segment(photos, Path(scratch, "out")).seconds
        masks = [Path(scratch, "out", "masks", f"{index}.jpg.png") for index in range(FILES)]
        seconds, memory, right = [], [], 0
        for _ in range(ROUNDS):
            started = time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as pool:
                answers = list(pool.map(lambda body: post(port, body)[:2], bodies))
            seconds.append(time.perf_counter() - started)
            memory.append(psutil.Process(server.pid).memory_info().rss / 1e6)
            right += sum(is_right(*answer, mask) for answer, mask in zip(answers, masks, strict=True))
        latency = {
            f"{size}{query}": np.percentile([post(port, body, query)[2] * 1000 for body in group], (50, 95)).tolist()
            for size, group in (("8 megapixels", contents[:20]), ("1 megapixel", contents[20:]))
            for query in ("", "?measure=true")
        }
    figures = {
        "requests": FILES * ROUNDS,
        "with_the_answer_of_segment": right,
        "files_per_second": FILES / float(np.median(seconds)),
        "over_segment": segment / float(np.median(seconds)),
        "memory_mb_after_each_round": memory,
        "one_client_ms_p50_p95": latency,
    }
    record("serving", figures)


if __name__ == "__main__":
    main()
