"""Brings a results folder in line with the photos as they are now, and lists what is left to do."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from defnet_deploy.analysis.scale import is_possible
from defnet_deploy.errors import DefnetError
from defnet_deploy.results.corrections import reviewed
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.moves import move_results
from defnet_deploy.results.naming import REPORT_FILE, TABLE_FILE, output_path, stem_namer
from defnet_deploy.results.records import Inventory, Record, Result, Run, Task
from defnet_deploy.results.shards import Shard
from defnet_deploy.screening.joining import Request, Terms, agree_terms
from defnet_deploy.screening.photos import Photos
from defnet_deploy.screening.renames import find_renames


@dataclass
class Plan:
    run: Run
    records: dict[str, Record]
    inventory: Inventory
    own: list[str]
    """This command's photos."""
    tasks: list[Task] = field(default_factory=list)
    renamed: int = 0
    withdrawn: int = 0
    other_pixel_size: int = 0
    """Finished rows that keep another pixel size than the command gave."""


class Planner:
    """Needs the folder's lock."""

    def __init__(self, request: Request, folder: ResultsFolder, running: list[Shard]) -> None:
        self._request, self._folder, self._running = request, folder, running
        self._records, self._found = folder.journal.read(), folder.read_inventory()
        self._photos = Photos(request.listing.root, self._found.mounts)
        self._images = {*self._found.images, *self._records}
        self._stem = stem_namer([*{*self._images, *request.listing.images}])
        self._is_revised = False

    def plan(self) -> Plan:
        request, folder = self._request, self._folder
        terms = agree_terms(request, folder, self._records, self._photos, self._running)
        own = list(filter(request.shard.holds, request.listing.images))
        plan = Plan(terms.run, self._records, self._found, own)
        if terms.has_same_input:
            plan.renamed = self._follow_renames(own)
            plan.withdrawn = self._forget_absent()
        if terms.starts_afresh:
            self._clear(terms)
        if request.overwrite:
            folder.custody.discard_document(REPORT_FILE)
        plan.tasks = [task for image in own if (task := self._task_for(image, plan))]

        if self._is_revised:
            folder.journal.rewrite(self._records.values(), self._running)
        mounts = {*(self._found.mounts if terms.has_same_input else ()), *request.listing.mounts}
        plan.inventory = Inventory(sorted({*self._images, *request.listing.images}), sorted(mounts))
        folder.write_run(terms.run)
        folder.journal.write_inventory(plan.inventory)
        return plan

    def _follow_renames(self, own: list[str]) -> int:
        records, photos, listing = self._records, self._photos, self._request.listing
        # A shard looks at the others' photos only if there is a sign of renaming.
        is_calm = all(photos.is_untouched(records[image]) for image in own if image in records)
        if is_calm and (set(listing.images) <= records.keys() or records.keys() <= set(listing.images)):
            return 0
        if not (renames := find_renames(records, listing.images, photos)):
            return 0
        left = {record.image for record in renames.values()}
        if any(shard.holds(image) for shard in self._running for image in (*left, *renames)):
            raise DefnetError(f"photos were renamed while another run is writing to {self._folder.name}; wait for it")

        self._images -= left
        self._stem = stem_namer([*{*self._images, *listing.images}])
        moves = []
        for image, old in renames.items():
            if (displaced := records.get(image)) and displaced.result and image not in left:
                self._folder.custody.discard(displaced.result)
            result = old.result and replace(old.result, stem=self._stem(image))
            latest = max(old, displaced or old, key=lambda record: record.finished)
            new = replace(old, image=image, file_state=photos.state(image), result=result, finished=latest.finished)
            moves.append((old, new.revised()))
        move_results(moves, self._folder.journal, self._folder.custody, self._running)
        self._folder.custody.discard_document(REPORT_FILE)
        for image in left:
            del records[image]
        records |= {new.image: new for _, new in moves}
        return len(moves)

    def _forget_absent(self) -> int:
        """A photo that has left keeps its result until `--overwrite`, which leaves nothing of it."""
        request, withdrawn = self._request, 0
        unlisted = self._images.difference(request.listing.images)
        owners = {self._stem(image) for image in request.listing.images} if unlisted else set()
        for image in filter(request.covers, sorted(unlisted)):
            record = self._records.get(image)
            result = record.result if record else None
            # A folder that could not be listed has a row of its own, until it can be.
            if not (self._photos.is_absent(image) or (not result and image in request.listing.folders)):
                continue
            if request.overwrite:
                if (stem := result.stem if result else self._stem(image)) not in owners:
                    self._folder.custody.erase(stem)
                withdrawn += 1
            elif result or (not record and self._folder.custody.state(output_path("mask", self._stem(image)))):
                continue
            self._images.remove(image)
            self._is_revised |= bool(self._records.pop(image, None))
        return withdrawn

    def _clear(self, terms: Terms) -> None:
        for record in self._records.values():
            if record.result:
                self._folder.custody.discard(record.result)
        self._folder.custody.discard_document(TABLE_FILE)
        self._records.clear()
        self._is_revised = True
        if not terms.has_same_input:
            self._images.clear()
            self._stem = stem_namer(self._request.listing.images)

    def _task_for(self, image: str, plan: Plan) -> Task | None:
        asked, record = self._request.pixel_size_um, self._records.get(image)
        if not (record and record.result):
            return Task(image, self._stem(image), asked, record)
        stem, photos = record.result.stem, self._photos
        if not photos.is_untouched(record):
            if photos.digest(image) != record.digest:
                return Task(image, stem, asked, record)
            record = self._revise(record.revised(file_state=photos.state(image)))
        if self._request.overwrite or record.is_due:
            record = record if record.is_due else self._revise(record.revised(is_due=True))
            return Task(image, stem, asked, record)

        current = reviewed(record, self._folder.custody)
        record = self._with_pixel_size(self._revise(current or record), plan)
        result = record.result
        assert result
        if current and (record.problem or self._is_complete(result, plan.run)):
            return None
        return Task(image, stem, result.pixel_size_um, record, keeps_edit=bool(current and result.edit))

    def _with_pixel_size(self, record: Record, plan: Plan) -> Record:
        """A command fills in a pixel size, but changes none."""
        asked, result = self._request.pixel_size_um, record.result
        if not (asked and result) or asked == result.pixel_size_um:
            return record
        if result.pixel_size_um and is_possible(result.pixel_size_um, result.retina):
            plan.other_pixel_size += 1
            return record
        return self._revise(record.with_result(pixel_size_um=asked))

    def _is_complete(self, result: Result, run: Run) -> bool:
        if not run.save <= result.files.keys() or (run.measure and not result.measurements):
            return False
        if result.edit and "overlay" in run.save and not result.edit.is_drawn:
            return False
        others = (output for output in result.files if output != "mask")
        return all(
            self._folder.custody.is_unchanged(output_path(each, result.stem), result.files[each]) for each in others
        )

    def _revise(self, record: Record) -> Record:
        if record is not self._records[record.image]:
            self._records[record.image], self._is_revised = record, True
        return record
