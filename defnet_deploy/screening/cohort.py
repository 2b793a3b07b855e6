"""The photos that a results folder knows, as they are renamed, leave or are withdrawn."""

import logging
import os
from functools import cached_property

from msgspec.structs import replace

from defnet_deploy.errors import DefnetError
from defnet_deploy.results.corrections import reviewed
from defnet_deploy.results.encoders import is_our_encoding
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.moves import move_results
from defnet_deploy.results.naming import OUTPUTS, output_path, stem_namer
from defnet_deploy.results.records import Inventory, Record
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.joining import Request
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.renames import find_renames

logger = logging.getLogger(__name__)


class Cohort:
    """Needs the folder's lock."""

    def __init__(self, request: Request, folder: ResultsFolder, running: list[Shard]) -> None:
        self._request, self._folder, self._running = request, folder, running
        self.records, found = folder.journal.read(), folder.read_inventory()
        self.photos = Photos(request.listing.root, found.mounts)
        self.withdrawn: dict[str, str] = {}
        """Digests by stem."""
        self._mounts = set(found.mounts)
        self._know({*found.images, *self.records})
        self._is_revised = False

    def _know(self, images: set[str]) -> None:
        self._images = images.union(self._request.listing.images)
        self.stem = stem_namer(list(self._images))

    def revise(self, record: Record) -> Record:
        if record is not self.records[record.image]:
            self.records[record.image], self._is_revised = record, True
        return record

    def save(self) -> Inventory:
        if self._is_revised:
            self._folder.journal.rewrite(self.records.values(), self._running)
        inventory = Inventory(sorted(self._images), sorted(self._mounts.union(self._request.listing.mounts)))
        self._folder.journal.write_inventory(inventory)
        return inventory

    def follow_renames(self) -> int:
        if not (renames := self._find_renames()):
            return 0
        left = {record.image for record in renames.values()}
        if any(shard.holds(image) for shard in self._running for image in (*left, *renames)):
            raise DefnetError(f"photos were renamed while another run is writing to {self._folder.name}; wait for it")

        self._know((self._images - left) | renames.keys())
        moves = []
        for image, old in renames.items():
            displaced = self.records.get(image)
            if displaced and displaced.result and image not in left:
                if self._request.overwrite and self._request.covers(image):
                    self._withdraw(displaced)
                else:
                    self._folder.custody.discard(displaced)
            result = old.result and replace(old.result, stem=self.stem(image))
            finished = max(old.finished, (displaced or old).finished)
            new = replace(old, image=image, file_state=self.photos.state(image), result=result, finished=finished)
            moves.append((old, new.revised()))
        move_results(moves, self._folder.journal, self._folder.custody, self._running)
        for image in left:
            del self.records[image]
        self.records |= {new.image: new for _, new in moves}
        for image in left.intersection(self._images).difference(self.records):  # A new photo has taken its name.
            self.records[image], self._is_revised = Record.unprocessed(image), True
        return len(moves)

    def _find_renames(self) -> dict[str, Record]:
        """Photos beyond the command's own are looked at only if there is a sign of renaming."""
        request, photos, listed = self._request, self.photos, set(self._request.listing.images)
        disturbed = [
            record
            for image, record in self.records.items()
            if record.digest and request.covers(image) and not (image in listed and photos.is_untouched(record))
        ]
        photos.read_ahead(record.image for record in disturbed if record.image in listed)
        if any(record.image not in listed or photos.has_changed(record) for record in disturbed):
            return find_renames(self.records, request.whole_listing, photos)
        may_have_arrived = not (listed <= self.records.keys() or self.records.keys() <= listed)
        return find_renames(self.records, request.listing, photos) if may_have_arrived else {}

    def forget_absent(self) -> None:
        """A photo that has left keeps its result until `--overwrite`, which leaves nothing of it."""
        request = self._request
        for image in filter(request.covers, sorted(self._images.difference(request.listing.images))):
            record = self.records.get(image)
            has_result = bool(record and record.result)
            # A folder that could not be listed has a row of its own, until it can be.
            is_gone = self.photos.is_absent(image) or (not has_result and image in request.listing.folders)
            if not is_gone or (has_result and not request.overwrite):
                continue
            if record and request.overwrite:
                if self._is_corrected(record) and self._has_unreadable:
                    logger.warning("Keeping %s for now: it may have moved to where nothing can be read", image)
                    continue
                self._withdraw(record)
            elif not record:
                self._clear_strays(image)
            elif self._folder.custody.state(output_path("mask", self.stem(image))):
                continue  # Its row is the only way to find them at a withdrawal.
            self._images.remove(image)
            self._is_revised |= bool(self.records.pop(image, None))

    def forget_excluded(self) -> None:
        """Such as labels that an earlier command took for photos. A result stays, like that of any other input."""
        listing, shard = self._request.listing, self._request.shard
        for image in filter(listing.selection.excludes, sorted(self._images)):
            record = self.records.get(image)
            has_files = (record and record.result) or self._folder.custody.state(output_path("mask", self.stem(image)))
            if listing.lies_within(image) and shard.holds(image) and not has_files:
                self._images.remove(image)
                self._is_revised |= bool(self.records.pop(image, None))

    def forget_all(self) -> None:
        self.records.clear()
        self._mounts.clear()
        self._know(set())

    def erase_set_aside(self) -> None:
        if self.withdrawn:
            staying = {
                each.digest: self.stem(each.image) for each in self.records.values() if self.photos.state(each.image)
            }
            self._folder.custody.set_aside.withdraw(self.withdrawn, staying)

    def _withdraw(self, record: Record) -> None:
        custody, stem = self._folder.custody, record.result.stem if record.result else self.stem(record.image)
        if self._is_corrected(record):  # `erase_set_aside` spares it if an identical photo stays.
            custody.set_aside.take_picture(output_path("mask", stem), record.digest)
        custody.erase(stem)
        self.withdrawn[stem] = record.digest

    def _is_corrected(self, record: Record) -> bool:
        current = reviewed(record, self._folder.custody)
        return bool(current and current.result and current.result.edit)

    @cached_property
    def _has_unreadable(self) -> bool:
        root, images = self._request.listing.root, self._request.whole_listing.images
        return any(self.photos.state(image) and not os.access(root / image, os.R_OK) for image in images)

    def _clear_strays(self, image: str) -> None:
        """Without its record, nothing tells a withdrawn photo from a renamed one. So what was edited is kept."""
        custody, stem = self._folder.custody, self.stem(image)
        for output in OUTPUTS:
            state = custody.state(name := output_path(output, stem))
            if state and state.size and not is_our_encoding(output, (custody.folder / name).read_bytes()):
                custody.set_aside.take_picture(name, "")
        custody.erase(stem)
