"""What surrounds the network, on 8-megapixel JPEGs with its answers replayed: the work that will bound a GPU.

Run this on an idle machine. It needs `py-spy`, and the right to trace a process.
"""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import simplejpeg
from common import argument_parser, record

from defnet_deploy.backends.options import Options
from defnet_deploy.benchmarking.throughput import gather, stage_times, time_segment
from defnet_deploy.execution.threads import Threads
from defnet_deploy.imaging.decoding.reading import read_photo
from defnet_deploy.model.folder import BUNDLED_FOLDER, load_model
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.plan import Task
from defnet_deploy.results.records import Record
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.worker import Worker

MODEL = load_model(BUNDLED_FOLDER)
PHOTOS, ROUNDS = 20, 5
SAMPLES_PER_SECOND, SAMPLED_SECONDS = 500, 8


def replay(backend):
    answers, network = {}, backend.run

    def run(tiles):
        if (key := tiles[..., ::32, ::32].tobytes()) not in answers:
            answers[key] = network(tiles)
        return answers[key]

    backend.run = run


def decode_ms(photos, min_side):
    """The decoder alone, from memory, at the size that defnet reads with this `min_side`."""
    jobs = [(path.read_bytes(), read_photo(path, min_side).rgb.shape[0]) for path in photos]
    started = time.perf_counter()
    for content, height in jobs:
        simplejpeg.decode_jpeg(content, min_height=height, min_width=1)
    return (time.perf_counter() - started) * 1000 / len(jobs)


def against_the_decoder(threads, photos, folder):
    names = [path.name for path in photos]
    stages = stage_times(threads, names, folder)
    replay(threads.segmenter.backend)
    stage_times(threads, names, folder)
    diameter = MODEL.description.preprocessing.diameter
    rounds = [(sum(stage_times(threads, names, folder).values()), decode_ms(photos, diameter)) for _ in range(ROUNDS)]
    outside, decode = map(statistics.median, zip(*rounds, strict=True))
    return {
        "stage_ms": stages,
        "ms_outside_network": outside,
        "ms_to_decode": decode,
        "ms_to_decode_at_full_size": decode_ms(photos, None),
        "outside_over_decode": outside / decode,
    }


def gil_share(threads, photos, folder):
    """With one worker, the share of the time for which this process holds its GIL."""
    worker = Worker(folder.read_run(), folder.outputs, folder.scratch(Shard()))
    tasks, samples = [Task(Record.unprocessed(path.name), path.name) for path in photos], folder.path / "samples.txt"

    def run():
        return len([folder.outputs.deliver(each, lambda _: None) for each in threads.run(worker, tasks)])

    run()
    options = "--gil", "--nonblocking", "--format", "raw", "--rate", SAMPLES_PER_SECOND, "--duration", SAMPLED_SECONDS
    command = "py-spy", "record", *options, "--pid", os.getpid(), "--output", samples
    started, done = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as spy:
        while spy.poll() is None:
            done += run()
    rate = done / (time.perf_counter() - started)
    share = (
        sum(int(line.split()[-1]) for line in samples.read_text().splitlines()) / SAMPLES_PER_SECOND / SAMPLED_SECONDS
    )
    return {"share": share, "photos_per_second": rate, "photos_per_second_at_which_it_is_full": rate / share}


def main():
    data = argument_parser(__doc__).parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        inputs = gather(sorted((data / "HRF" / "images").iterdir()), PHOTOS, Path(scratch, "photos"))
        photos, folder = sorted(inputs.iterdir()), ResultsFolder(Path(scratch, "out"))
        time_segment(inputs, "-o", folder.path, "--model", MODEL.folder, "--backend", "cpu")
        with closing(Threads(MODEL, Options(backend="cpu"), cores=1)) as threads:
            figures = against_the_decoder(threads, photos, folder)
            figures["gil_with_threads"] = gil_share(threads, photos, folder)
            threads.needs_processes = True
            figures["gil_with_processes"] = gil_share(threads, photos, folder)
    record("pipeline", figures)


if __name__ == "__main__":
    main()
