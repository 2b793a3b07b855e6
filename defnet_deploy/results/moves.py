"""Lets results follow their photos to new names. The moves are written down first, so that they outlast a kill."""

import json
import shutil
from contextlib import suppress
from typing import NamedTuple

from defnet_deploy.files import delete_and_prune, move_into_place, write_atomically
from defnet_deploy.results.journal import Journal, write_records
from defnet_deploy.results.outputs import Outputs
from defnet_deploy.results.records import Record
from defnet_deploy.results.set_aside import SetAside
from defnet_deploy.results.shards import Shard

_PLAN, _RECORDS, _GATHERED = "plan.json", "records", "gathered"


class Move(NamedTuple):
    old_image: str
    record: Record
    files: list[tuple[str, str]]
    """Each one's old and new name."""


class Moves:
    """Needs the folder's lock."""

    def __init__(self, journal: Journal, outputs: Outputs, set_aside: SetAside) -> None:
        self._journal, self._outputs, self._set_aside = journal, outputs, set_aside
        self._folder, self._staging = outputs.folder, journal.folder / "defnet-moving"

    def make(self, moves: list[Move], running: list[Shard]) -> None:
        write_records(self._staging / _RECORDS, (move.record for move in moves))
        plan = {
            "left": [move.old_image for move in moves],
            "files": [names for move in moves for names in move.files],
        }
        write_atomically(self._staging / _PLAN, json.dumps(plan).encode())
        self.finish(running)

    def finish(self, running: list[Shard]) -> None:
        staging, journal = self._staging, self._journal
        if (staging / _PLAN).exists():
            plan = json.loads((staging / _PLAN).read_bytes())
            self._move_files(plan["files"])
            left, arrived = set(plan["left"]), {each.image: each for each in journal.records_in(staging / _RECORDS)}
            staying = {image: record for image, record in journal.read().items() if image not in left}
            journal.rewrite((staying | arrived).values(), running)
            if inventory := journal.read_inventory():
                inventory.images = sorted((set(inventory.images) - left) | arrived.keys())
                journal.write_inventory(inventory)
            (staging / _PLAN).unlink()
        shutil.rmtree(staging, ignore_errors=True)

    def _move_files(self, names: list[tuple[str, str]]) -> None:
        """All are gathered before any is placed, since two photos may have swapped names."""
        if not (self._staging / _GATHERED).exists():
            for number, (source, _) in enumerate(names):
                with suppress(FileNotFoundError):
                    (self._folder / source).rename(self._staging / str(number))
                    delete_and_prune(self._folder / source, self._folder)
            (self._staging / _GATHERED).touch()
        for number, (_, target) in enumerate(names):
            if (staged := self._staging / str(number)).exists():
                if self._outputs.state(target):
                    self._set_aside.take_picture(target, "")
                move_into_place(staged, self._folder / target)
