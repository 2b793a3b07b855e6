"""A photo's task, and how its new files take their places.

A record is journalled before its files are moved in, so that no kill leaves one of ours unrecorded.
"""

import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from defnet_deploy.files import content_digest, delete_and_prune, file_digest, move_into_place
from defnet_deploy.results.corrections import NO_CORRECTIONS, Corrections
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import CORRECTABLE, Output, output_path
from defnet_deploy.results.records import OutputFile, Record
from defnet_deploy.results.stages import Graph


class Task(NamedTuple):
    """One photo to bring up to date."""

    record: Record
    stem: str
    corrections: Corrections = NO_CORRECTIONS
    reason: str = ""
    obstacle: str = ""
    """Why its given mask is missing."""
    in_the_way: tuple[Output, ...] = ()
    """The outputs in whose places lie other files, which are no corrections."""


class Delivery(NamedTuple):
    """A photo's new record, with new files that wait in a scratch folder."""

    record: Record
    waiting: Mapping[Output, Path] = {}
    unwanted: tuple[Output, ...] = ()
    """Its files that are to go."""


def prepare_delivery(record: Record, graph: Graph, contents: Mapping[Output, bytes], scratch: Path) -> Delivery:
    """Writes the contents to `scratch`. Safe from any thread or machine."""
    assert record.result
    files, waiting = dict(record.files), {}
    for output, content in contents.items():
        (path := scratch / uuid.uuid4().hex).write_bytes(content)
        seen = len(content), path.stat().st_mtime_ns, content_digest(content)
        replaced = files[output].digest if output in files else ""
        files[output], waiting[output] = OutputFile(*seen, graph.outputs[output].fingerprint, replaced), path
    unwanted = tuple(output for output in files if output not in graph.outputs or output in record.result.omitted)
    files |= {output: replace(files[output], drawing="") for output in unwanted}
    return Delivery(replace(record, files=files), waiting, unwanted)


def deliver(task: Task, delivery: Delivery, folder: ResultsFolder, journal: Callable[[Record], None]) -> Record:
    """Puts the files in their places. A correction that was saved in the meantime stays, for the next adoption."""
    record, earlier, placed = delivery.record, task.record.files, {}
    files = dict(record.files)
    for output, path in delivery.waiting.items():
        state = folder.outputs.state(name := output_path(output, record.stem))
        if state and not (output in earlier and earlier[output].is_in(state)):
            if output in CORRECTABLE and task.record.stem and output not in task.in_the_way:
                files.pop(output)
                files |= {output: earlier[output]} if output in earlier else {}
                continue
            # A power cut can leave an empty file, and a lost journal the very one that is about to be written.
            if state.size and file_digest(folder.path / name) != files[output].digest:
                folder.set_aside.take_picture(name, record.digest)
        placed[output] = path
    journal(record := replace(record, files=dict(files)))

    for output in delivery.unwanted:
        if folder.outputs.holds(name := output_path(output, record.stem), files.pop(output)):
            delete_and_prune(folder.path / name, folder.path)
    for output, path in placed.items():
        move_into_place(path, folder.path / output_path(output, record.stem))
        drawing, before = task.corrections.drawings.get(output, ""), earlier.get(output)
        if drawing or (before and before.drawing):
            models = before.of_the_model if before and drawing else ""
            files[output] = replace(files[output], replaces="", drawing=drawing, models_digest=models)
    if files != record.files:
        journal(record := record.revised(files=files))
    return record
