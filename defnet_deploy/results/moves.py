"""Lets results follow their photos to new names. The plan is written first, so that a killed run can finish it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import suppress

from defnet_deploy.files import delete_and_prune, write_atomically
from defnet_deploy.results.custody import Custody
from defnet_deploy.results.journal import Journal, read_records, write_records
from defnet_deploy.results.naming import OUTPUTS, output_path
from defnet_deploy.results.records import Record
from defnet_deploy.results.shards import Shard

_STAGING, _PLAN, _RECORDS, _GATHERED = "defnet-moving", "plan.json", "records", "gathered"


def move_results(moves: list[tuple[Record, Record]], journal: Journal, custody: Custody, running: list[Shard]) -> None:
    """Each pair is a record and its successor. Needs the folder's lock."""
    staging = journal.folder / _STAGING
    in_place = {name for old, new in moves for name in _moved_by_hand(old, new, custody)}
    files = [
        (source, output_path(output, new.result.stem))
        for old, new in moves
        if old.result and new.result
        for output in OUTPUTS
        if custody.state(source := output_path(output, old.result.stem)) and source not in in_place
    ]
    write_records(staging / _RECORDS, (new for _, new in moves))
    write_atomically(staging / _PLAN, json.dumps({"left": [old.image for old, _ in moves], "files": files}).encode())
    finish_moves(journal, custody, running)


def _moved_by_hand(old: Record, new: Record, custody: Custody) -> Iterator[str]:
    """Outputs that the user has renamed along with their photo."""
    if old.result and new.result:
        for output in old.result.files:
            file = old.result.last_seen(output)
            source, target = (output_path(output, result.stem) for result in (old.result, new.result))
            if custody.is_unchanged(target, file) and not custody.is_unchanged(source, file):
                yield target


def finish_moves(journal: Journal, custody: Custody, running: list[Shard]) -> None:
    staging = journal.folder / _STAGING
    if (staging / _PLAN).exists():
        plan = json.loads((staging / _PLAN).read_bytes())
        # All files are gathered before any is placed, since two photos may have swapped names.
        if not (staging / _GATHERED).exists():
            for number, (source, _) in enumerate(plan["files"]):
                with suppress(FileNotFoundError):
                    (custody.folder / source).rename(staging / str(number))
                    delete_and_prune(custody.folder / source, custody.folder)
            (staging / _GATHERED).touch()
        for number, (_, target) in enumerate(plan["files"]):
            if (staged := staging / str(number)).exists():
                if custody.state(target):
                    custody.set_aside.take_picture(target, "")
                (custody.folder / target).parent.mkdir(parents=True, exist_ok=True)
                staged.rename(custody.folder / target)

        left, arrived = set(plan["left"]), {record.image: record for record in read_records(staging / _RECORDS)}
        staying = {image: record for image, record in journal.read().items() if image not in left}
        journal.rewrite((staying | arrived).values(), running)
        if inventory := journal.read_inventory():
            inventory.images = sorted((set(inventory.images) - left) | arrived.keys())
            journal.write_inventory(inventory)
        (staging / _PLAN).unlink()
    shutil.rmtree(staging, ignore_errors=True)
